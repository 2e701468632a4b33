"""Paper A: Chi and Xiang 2021, "Augmenting Paraphrase Generation with Syntax Information Using Graph Convolutional
Networks". This is its Figure 1:

    source words -> embeddings -> BiGRU -> GCN over the dependency tree -> h_1 ... h_J
                                                                               | attention
    previous word y_{i-1} -> embedding -> GRU (s_i) <- context c_i <-----------+
                                           +-> p(y_i)

The paper comes first, whole. What we added to it stands below the line that says where it ends.

Shapes: B sentences, J source words, I target words, N real (unpadded) target words in a batch, V vocabulary,
E embedding size, H hidden size, D = 2H. A constructor's `s` is the settings; any other s is the decoder's state.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data import PAD, UNK, Batch, Source, zipf
from fast import Dropout, aligned, by_label, read, some_word_losses, word_losses
from hyperparameters import Settings
from storage import UserError


class SyntacticGCN(nn.Module):
    """Section 2.2: each word sums gated messages from itself, from its head and from its dependents.

    A[b, u, v] is 1 where word u is the head of word v, and labels[b, v] is that arc's label. So A.mT @ x brings each
    word its head's vector, and A @ x the sum of its dependents' vectors.
    """

    def __init__(self, D: int, n_labels: int, gated: bool = True, edge_dropout: float = 0.0) -> None:
        super().__init__()
        self.gated = gated
        self.edge_dropout = nn.Dropout(edge_dropout)
        # One linear map for each kind of edge. Its first D outputs are W h + b, and one more is the gate's logit.
        outputs = D + 1 if gated else D
        self.loop = nn.Linear(D, outputs)                                          # from a word to itself
        self.down = nn.ModuleList(nn.Linear(D, outputs) for _ in range(n_labels))  # from head to dependent
        self.up = nn.ModuleList(nn.Linear(D, outputs) for _ in range(n_labels))    # from dependent to head
        for linear in self.modules():  # the paper gives no initialisation
            if isinstance(linear, nn.Linear):
                nn.init.xavier_uniform_(linear.weight)
                nn.init.zeros_(linear.bias)

    def message(self, mapped: Tensor) -> Tensor:
        """What a word sends along an edge, given that edge's linear map of its vector."""
        if not self.gated:
            return mapped  # Eq. 3: W h + b. Where all edges have the same W, this is Eq. 1
        D = self.loop.in_features
        value, logit = mapped.split([D, 1], -1)
        gate = torch.sigmoid(logit)  # Eq. 4
        return gate * value

    def literal(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        """Eq. 5 as it is written, label by label. Read this first: `forward` computes the same, faster."""
        total = self.message(self.loop(h))  # (B, J, D)
        for label in range(len(self.down)):
            has_label = labels.to(A.device) == label  # (B, J)
            arcs = A * has_label[:, None, :]          # (B, J, J) only the arcs with this label
            total = total + arcs.mT @ self.message(self.down[label](h))
            total = total + arcs @ self.message(self.up[label](h))
        return torch.relu(total)  # Eq. 5

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        # A word has one head, so an arc's label belongs to the word, which needs that label's two maps only.
        # by_label(maps, x, labels) stands for maps[labels[b, j]](x[b, j]), for every word.
        heads = A.mT @ h                                              # (B, J, D) each word's head's vector
        from_head = self.message(by_label(self.down, heads, labels))  # (B, J, D)
        to_head = self.message(by_label(self.up, h, labels))          # (B, J, D)
        arcs = self.edge_dropout(A)                                   # (B, J, J) the self-loop is never dropped
        total = self.message(self.loop(h))
        total = total + arcs.sum(1)[..., None] * from_head            # a root has no arc, and hears no head
        total = total + arcs @ to_head
        return torch.relu(total)  # Eq. 5

    def gates(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        """Eq. 4 alone, for pictures: how open the arc into each word is, downwards and upwards. (B, J, 2)"""
        down = by_label(self.down, A.mT @ h, labels)
        up = by_label(self.up, h, labels)
        logits = torch.stack([down[..., -1], up[..., -1]], -1)
        return logits.sigmoid() if self.gated else torch.ones_like(logits)


class Encoder(nn.Module):
    """Section 4.1: embeddings, a BiGRU, then the GCN. With no GCN layer it is the paper's RNN baseline."""

    def __init__(self, s: Settings, V: int, n_labels: int) -> None:
        super().__init__()
        self.labelled = s.gcn_weights == "label"  # else all arcs of one direction share a matrix
        self.n_labels = n_labels if self.labelled else 1
        self.residual = s.residual
        self.embed = nn.Embedding(V, s.embedding)
        self.dropout = Dropout(s.dropout)  # stands for nn.Dropout
        self.bigru = nn.GRU(s.embedding, s.hidden, s.layers, batch_first=True, bidirectional=True,
                            dropout=s.dropout if s.layers > 1 else 0)
        self.gcn_dropout = Dropout(s.dropout if s.gcn_dropout else 0)  # the paper allows either
        self.gcn = nn.ModuleList()
        for _ in range(s.gcn_layers):
            self.gcn.append(SyntacticGCN(2 * s.hidden, self.n_labels, s.gates, s.edge_dropout))

    def forward(self, source: Source, gates: list[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """The words' vectors and the BiGRU's last states. Each layer adds its gate values to `gates`, if given."""
        x = self.dropout(self.embed(source.words))  # (B, J, E)
        # `read` stands for self.bigru(x), on each sentence without its padding.
        h, last = read(self.bigru, x, source.lengths)   # (B, J, D) forward ⊕ backward
        last = torch.cat([last[0::2], last[1::2]], -1)  # (layers, B, D) likewise
        labels = source.labels if self.labelled else torch.zeros_like(source.labels)
        for layer in self.gcn:  # Eq. 2: each layer reads the one before
            if gates is not None and isinstance(layer, SyntacticGCN):
                gates.append(layer.gates(h, source.adjacency, labels))
            refined = layer(self.gcn_dropout(h), source.adjacency, labels)
            h = add_residual(refined, h) if self.residual else refined
        return h, last


class AdditiveAttention(nn.Module):
    """Section 2.1 (Bahdanau): how much the decoder, in state s, should look at each source word."""

    def __init__(self, H: int) -> None:
        super().__init__()
        self.query = nn.Linear(H, H, bias=False)
        self.key = nn.Linear(2 * H, H, bias=False)
        self.energy = nn.Linear(H, 1, bias=False)

    def forward(self, s: Tensor, keys: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        # The keys, self.key(h), are the same at each step, so the caller computes them once.
        query = self.query(s)[:, None]                         # (B, 1, H)
        e = self.energy(torch.tanh(query + keys)).squeeze(-1)  # (B, J) e_ij = a(s_{i-1}, h_j)
        e = e.masked_fill(~is_word, -torch.inf)                # padding gets no attention
        alpha = e.softmax(-1)                                  # (B, J)
        c = (alpha[:, None] @ h).squeeze(1)                    # (B, D) c_i = sum_j alpha_ij h_j
        return c, alpha


class Decoder(nn.Module):
    """Section 4.2: a GRU that attends to the source before each word."""

    def __init__(self, s: Settings, V: int) -> None:
        super().__init__()
        E = s.embedding
        H = s.hidden
        D = 2 * H
        self.embed = nn.Embedding(V, E)
        self.dropout = Dropout(s.dropout)
        self.bridge = nn.Linear(D, H)  # from the encoder's last state to the decoder's first
        self.attention: Any = AdditiveAttention(H)
        self.cells = nn.ModuleList([nn.GRUCell(D + E, H)])
        for _ in range(1, s.layers):
            self.cells.append(nn.GRUCell(H, H))
        # A departure: section 4.2 maps s ⊕ c ⊕ y straight to V. Going through H first is a fifth of the work.
        self.narrow = nn.Linear(H + D + E, readout_size(s), bias=False)
        self.output = nn.Linear(readout_size(s), V)

    def forward(self, y: Tensor, states: Sequence[Tensor],
                memory: Sequence[Tensor]) -> tuple[list[Tensor], Tensor, Tensor]:
        """One step from the previous word's vector y. `states` has one s for each layer, the top one last."""
        keys, h, is_word = memory
        c, alpha = self.attention(states[-1], keys, h, is_word)  # c_i = Attention(h, s_{i-1})
        s = self.cells[0](torch.cat([c, y], -1), states[0])      # s_i = GRU(s_{i-1}, c_i ⊕ y_{i-1})
        new_states = [s]
        for layer in range(1, len(states)):
            s = self.cells[layer](self.dropout(s), states[layer])
            new_states.append(s)
        return new_states, c, alpha

    def readout(self, s: Tensor, c: Tensor, y: Tensor) -> Tensor:
        """The vector that chooses the word: p(y_i) = softmax(self.output(readout))."""
        s_and_c = self.dropout(torch.cat([s, c], -1))  # y has had its dropout
        return self.narrow(torch.cat([s_and_c, y], -1))


class Steps(NamedTuple):
    """What the decoder had in hand when it chose each of N words."""
    s: Tensor      # (N, H) its top state
    c: Tensor      # (N, D) the context
    y: Tensor      # (N, E) the word before
    alpha: Tensor  # (N, J) the attention


class State(NamedTuple):
    """What a search carries from one word to the next. Each part has a row for each sentence."""
    pointers: Tensor  # (B, J) the source's words
    keys: Tensor      # (B, J, H)
    h: Tensor         # (B, J, D)
    is_word: Tensor   # (B, J)
    s: Tensor         # (B, layers, H)


class Seq2Seq(nn.Module):
    """The whole model. `forward` is the loss; `start` and `step` generate, and never see a reference."""

    def __init__(self, s: Settings, V: int, n_labels: int, parts: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.encoder = Encoder(s, V, n_labels)
        self.decoder = Decoder(s, V)
        nn.init.normal_(self.encoder.embed.weight, std=s.embedding_std)
        nn.init.normal_(self.decoder.embed.weight, std=s.embedding_std)
        self.extend(s, parts or {})

    def encode(self, source: Source) -> tuple[list[Tensor], list[Tensor]]:
        """The decoder's first states, and the memory that it attends to: keys, vectors, and which are words."""
        h, last = self.encoder(source)
        states = torch.tanh(self.decoder.bridge(last))  # (layers, B, H)
        keys = self.decoder.attention.key(h)            # (B, J, H)
        return list(states), [keys, h, source.words != PAD]

    def teacher_force(self, batch: Batch) -> Steps:
        """Run the decoder along the reference: at each step it is fed the right word, whatever it would have said."""
        states, memory = self.encode(batch.source)
        ys = self.decoder.dropout(self.decoder.embed(batch.previous))  # (B, I, E)
        tops, contexts, alphas = [], [], []
        for y in ys.unbind(1):
            states, c, alpha = self.decoder(y, states, memory)
            tops.append(states[-1])
            contexts.append(c)
            alphas.append(alpha)
        return Steps(s=batch.unpad(torch.stack(tops, 1)),
                     c=batch.unpad(torch.stack(contexts, 1)),
                     alpha=batch.unpad(torch.stack(alphas, 1)),
                     y=batch.unpad(ys))

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The cross-entropy of the references, per sentence, and the same by name for the log."""
        B = len(batch.target)
        steps = self.teacher_force(batch)
        x = self.decoder.readout(steps.s, steps.c, steps.y)
        if self.has_extended_loss():
            return self.extended_loss(x, steps, batch)
        # `word_losses` stands for F.cross_entropy(output(x), target, reduction="none").
        losses = word_losses(self.decoder.output, x, batch.unpad(batch.target))  # (N,) -log p(y_i)
        loss = losses.sum() / B
        return loss, {"ce": loss}

    def start(self, source: Source, sample: bool = False,
              generator: torch.Generator | None = None) -> tuple[State, list[tuple[Tensor, Tensor]]]:
        """The first state. Unlike paper B's, this model has no z to sample and writes no drafts."""
        states, (keys, h, is_word) = self.encode(source)
        return State(source.pointers, keys, h, is_word, torch.stack(states, 1)), []

    def step(self, state: Sequence[Tensor], word: Tensor) -> tuple[Tensor, Tensor, State]:
        """Given the word just written: the next word's log-probabilities, the attention, and the next state."""
        state = State(*state)
        y = self.decoder.embed(self.known(word))
        states, c, alpha = self.decoder(y, state.s.unbind(1), [state.keys, state.h, state.is_word])
        state = state._replace(s=torch.stack(states, 1))
        x = self.decoder.readout(states[-1], c, y)
        logits = F.linear(x, *aligned(self.decoder.output))  # (B, V) stands for self.decoder.output(x)
        if self.pointer:
            return self.pointer(logits, torch.cat([states[-1], c, y], -1), alpha, state.pointers), alpha, state
        return logits.log_softmax(-1), alpha, state

    # ------------------------------------------------------------------------------------------------------------------
    # The paper ends here. The rest is ours, and off by default: copying, label smoothing, tied embeddings, the
    # sampled softmax, the residual, and parts of one's own.
    # ------------------------------------------------------------------------------------------------------------------

    def extend(self, settings: Settings, parts: Mapping[str, Any]) -> None:
        H = settings.hidden
        D = 2 * H
        self.smoothing = settings.label_smoothing
        self.sampled_softmax = settings.sampled_softmax
        if settings.tie:  # one matrix reads the source, reads the previous word, and scores the next
            self.decoder.embed.weight = self.encoder.embed.weight
            self.decoder.output.weight = self.encoder.embed.weight
            self.decoder.output.bias.data = zipf(self.decoder.output.out_features)
        self.pointer = Pointer(H + D + settings.embedding) if settings.copy else None
        # Parts come last, so that with the same seed all other weights start as in the stock model.
        if "gcn" in parts:
            for k in range(len(self.encoder.gcn)):
                self.encoder.gcn[k] = OwnLayer(parts["gcn"](D, self.encoder.n_labels))
        if "attention" in parts:
            self.decoder.attention = OwnAttention(parts["attention"](H, D))

    def known(self, word: Tensor) -> Tensor:
        """A word that was copied from beyond the vocabulary has no vector, so the decoder reads it as <unk>."""
        return word.masked_fill(word >= self.decoder.embed.num_embeddings, UNK)

    def has_extended_loss(self) -> bool:
        return bool(self.pointer or self.smoothing or self.sampled_softmax)

    def extended_loss(self, x: Tensor, steps: Steps, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The end of `forward`, with any of the three settings that change the loss."""
        B = len(batch.target)
        output = self.decoder.output
        target = batch.unpad(batch.target)
        if self.sampled_softmax and self.training:  # development losses stay exact
            generated = sampled_losses(output, x, target, self.sampled_softmax)
        else:
            generated = word_losses(output, x, target)
        cross_entropy = generated
        if self.pointer:
            features = torch.cat([steps.s, steps.c, steps.y], -1)
            cross_entropy = self.pointer.losses(generated, features, steps.alpha, batch)
        losses = cross_entropy
        if self.smoothing:  # a share of the target is spread evenly over the vocabulary
            mean_over_words = generated + logit_above_mean(output, x, target)
            losses = cross_entropy.lerp(mean_over_words, self.smoothing)
        return losses.sum() / B, {"ce": cross_entropy.sum() / B}


def add_residual(refined: Tensor, h: Tensor) -> Tensor:
    """As in Bastings et al. 2017: a GCN layer's input is added to its output, so the layer can't lose a word."""
    return h + refined


def readout_size(settings: Settings) -> int:
    """A tied output layer is the embedding matrix, so it needs a vector of the embeddings' size."""
    return settings.embedding if settings.tie else settings.hidden


class Pointer(nn.Module):
    """The pointer-generator of See et al. 2017: p(w) = g p_vocabulary(w) + (1 - g) (attention on w in the source)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(size, 1)

    def forward(self, logits: Tensor, features: Tensor, alpha: Tensor, pointers: Tensor) -> Tensor:
        J = alpha.shape[1]
        g = torch.sigmoid(self.gate(features))  # (B, 1)
        p = g * logits.softmax(-1)              # (B, V)
        p = F.pad(p, (0, J))                    # (B, V + J) with room for the source's unknown words
        p.scatter_add_(1, pointers, (1 - g) * alpha)
        return p.log()

    def losses(self, generated: Tensor, features: Tensor, alpha: Tensor, batch: Batch) -> Tensor:
        """Minus `forward` at the reference's words, without building the whole distribution."""
        g = torch.sigmoid(self.gate(features)).squeeze(1)           # (N,)
        can_generate = batch.unpad(batch.pointers == batch.target)  # (N,) else the word must be copied
        p_generate = g * (-generated).exp() * can_generate
        is_target = batch.unpad(batch.pointers[:, :, None] == batch.source.pointers[:, None, :])  # (N, J)
        p_copy = (1 - g) * (alpha * is_target).sum(1)
        return -(p_generate + p_copy + 1e-20).log()


def logit_above_mean(output: nn.Linear, x: Tensor, target: Tensor) -> Tensor:
    """Added to the target's loss, this gives the mean loss over all V words, at none of their cost."""
    weight = output.weight.index_select(0, target) - output.weight.mean(0)
    return (x * weight).sum(1) + output.bias.index_select(0, target) - output.bias.mean()


def sampled_losses(output: nn.Linear, x: Tensor, target: Tensor, common: int) -> Tensor:
    """An estimate of `word_losses` that scores only some words (after Jean et al. 2015).

    Those are the batch's own words, the `common` commonest, and half as many drawn from the rest. Each drawn word
    stands for several, so its term in the softmax's sum is multiplied by their number.
    """
    is_sure = torch.arange(output.out_features, device=x.device) < common  # words are numbered from the commonest
    is_sure[target] = True
    sure = is_sure.nonzero().squeeze(1)
    rest = (~is_sure).nonzero().squeeze(1)
    drawn = rest[torch.randperm(len(rest), device=x.device)[:math.ceil(common / 2)]]
    stands_for = len(rest) / len(drawn) if len(drawn) else 1

    weight = output.weight.index_select(0, torch.cat([sure, drawn]))
    bias = torch.cat([output.bias[sure], output.bias[drawn] + math.log(stands_for)])
    places = torch.searchsorted(sure, target)  # each target's place among these words
    return some_word_losses(weight, bias, x, places)  # stands for F.cross_entropy(F.linear(x, weight, bias), places)


class OwnLayer(nn.Module):
    """Holds a GCN layer of one's own, and checks what it returns."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        refined = self.part(h, A, labels.to(h.device))
        check_shapes(self.part, refined, tuple(h.shape), "(B, J, D)")
        return refined


class OwnAttention(nn.Module):
    """Holds an attention of one's own, and checks what it returns."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part

    def key(self, h: Tensor) -> Tensor:
        return h[..., :0]  # the part is handed h itself, so there are no keys

    def forward(self, s: Tensor, keys: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        B, J, D = h.shape
        result = self.part(s, h, is_word)
        check_shapes(self.part, result, [(B, D), (B, J)], "the context (B, D) and the weights (B, J)")
        return result


def shapes(value: Any) -> Any:
    if isinstance(value, Tensor):
        return tuple(value.shape)
    if isinstance(value, tuple | list):
        return [shapes(item) for item in value]
    return type(value).__name__


def check_shapes(part: nn.Module, result: Any, expected: Any, meaning: str) -> None:
    if shapes(result) != expected:
        raise UserError(f"{type(part).__name__}.forward returns the wrong shape: {shapes(result)}. "
                        f"It must return {meaning}, which here is {expected}.")
