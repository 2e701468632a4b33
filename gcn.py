"""Paper A: Chi and Xiang 2021, "Augmenting Paraphrase Generation with Syntax Information Using Graph Convolutional
Networks". This is its Figure 1:

    source words -> embeddings -> BiGRU -> GCN over the dependency tree -> h_1 ... h_J
                                                                               | attention
    previous word y_{i-1} -> embedding -> GRU (s_i) <- context c_i <-----------+
                                           +-> p(y_i)

Shapes: B sentences, J source words, I target words, N real (unpadded) target words in a batch, V vocabulary,
E embedding size, H hidden size, D = 2H.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data import PAD, UNK, Batch, Source, zipf
from fast import Dropout, aligned, by_label, read, word_losses
from hyperparameters import Settings


class SyntacticGCN(nn.Module):
    """Section 2.2: each word sums gated messages from itself, from its head and from its dependents."""

    def __init__(self, D: int, n_labels: int, gated: bool = True, edge_dropout: float = 0.0) -> None:
        super().__init__()
        self.gated, self.edge_dropout = gated, nn.Dropout(edge_dropout)
        # One linear map for each kind of edge. Its first D outputs are W h + b, and one more is the gate's logit.
        self.loop = nn.Linear(D, D + gated)
        self.down = nn.ModuleList(nn.Linear(D, D + gated) for _ in range(n_labels))  # from head to dependent
        self.up = nn.ModuleList(nn.Linear(D, D + gated) for _ in range(n_labels))    # from dependent to head
        for linear in self.modules():  # the paper gives no initialisation
            if isinstance(linear, nn.Linear):
                nn.init.xavier_uniform_(linear.weight)
                nn.init.zeros_(linear.bias)

    def message(self, mapped: Tensor) -> Tensor:
        if not self.gated:
            return mapped  # Eq. 3. With one label it is Eq. 1 for each direction; a stack of layers is Eq. 2
        value, logit = mapped.split([mapped.shape[-1] - 1, 1], -1)
        return torch.sigmoid(logit) * value  # Eq. 4 is the gate

    def literal(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        """Eq. 5 as it is written, label by label. Read this first: `forward` computes the same, faster.

        A[b, u, v] is 1 where word u is the head of word v, and labels[b, v] is that arc's label. So A.mT @ x brings
        each word its head's vector, and A @ x the sum of its dependents' vectors.
        """
        total = self.message(self.loop(h))                             # (B, J, D)
        for label, (down, up) in enumerate(zip(self.down, self.up, strict=True)):
            arcs = A * (labels.to(A.device) == label)[:, None, :]      # (B, J, J) the arcs with this label
            total = total + arcs.mT @ self.message(down(h)) + arcs @ self.message(up(h))
        return torch.relu(total)  # Eq. 5

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        # A word has one head, so the arc's label belongs to the word, which needs that label's two maps only.
        from_head = self.message(by_label(self.down, A.mT @ h, labels))  # (B, J, D)
        to_head = self.message(by_label(self.up, h, labels))             # (B, J, D)
        arcs = self.edge_dropout(A)                                      # (B, J, J) the self-loop is never dropped
        return torch.relu(self.message(self.loop(h)) + arcs.sum(1)[..., None] * from_head + arcs @ to_head)  # Eq. 5

    def gates(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        """For pictures: how open each word's arc is, downwards and upwards."""
        logits = torch.stack([by_label(self.down, A.mT @ h, labels), by_label(self.up, h, labels)], 2)[..., -1]
        return logits.sigmoid() if self.gated else torch.ones_like(logits)  # (B, J, 2)


class Encoder(nn.Module):
    """Section 4.1: embeddings, a BiGRU, then the GCN. With no GCN layer it is the paper's RNN baseline."""

    def __init__(self, s: Settings, V: int, n_labels: int) -> None:
        super().__init__()
        self.labelled, self.residual = s.gcn_weights == "label", s.residual
        self.embed, self.dropout = nn.Embedding(V, s.embedding), Dropout(s.dropout)
        self.bigru = nn.GRU(s.embedding, s.hidden, s.layers, batch_first=True, bidirectional=True,
                            dropout=s.dropout if s.layers > 1 else 0)
        self.gcn = nn.ModuleList(SyntacticGCN(2 * s.hidden, n_labels if self.labelled else 1, s.gates, s.edge_dropout)
                                 for _ in range(s.gcn_layers))

    def forward(self, source: Source, gates: list[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """The words' vectors and the BiGRU's last states. Each layer adds its gate values to `gates`, if given."""
        x = self.dropout(self.embed(source.words))     # (B, J, E)
        h, last = read(self.bigru, x, source.lengths)  # (B, J, D) forward ⊕ backward
        labels = source.labels if self.labelled else torch.zeros_like(source.labels)
        for layer in self.gcn:
            if gates is not None and isinstance(layer, SyntacticGCN):
                gates.append(layer.gates(h, source.adjacency, labels))
            refined = layer(self.dropout(h), source.adjacency, labels)
            h = h + refined if self.residual else refined  # the residual is not in the paper
        return h, torch.cat([last[0::2], last[1::2]], -1)  # (B, J, D), (layers, B, D)


class AdditiveAttention(nn.Module):
    """Section 2.1 (Bahdanau): how much decoder state s should look at each source word."""

    def __init__(self, H: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(H, H, bias=False), nn.Linear(2 * H, H, bias=False)
        self.energy = nn.Linear(H, 1, bias=False)

    def forward(self, s: Tensor, keys: Tensor, h: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        # The keys, self.key(h), are the same at each step, so the caller computes them once.
        e = self.energy(torch.tanh(self.query(s)[:, None] + keys)).squeeze(-1)  # (B, J) e_ij = a(s_{i-1}, h_j)
        alpha = e.masked_fill(~is_word, -torch.inf).softmax(-1)                 # (B, J)
        return (alpha[:, None] @ h).squeeze(1), alpha                           # (B, D) c_i = sum_j alpha_ij h_j


class Decoder(nn.Module):
    """Section 4.2: a GRU that attends to the source before each word."""

    def __init__(self, s: Settings, V: int) -> None:
        super().__init__()
        E, H = s.embedding, s.hidden
        self.embed, self.dropout = nn.Embedding(V, E), Dropout(s.dropout)
        self.bridge, self.attention = nn.Linear(2 * H, H), AdditiveAttention(H)
        self.cells = nn.ModuleList(nn.GRUCell(H if layer else 2 * H + E, H) for layer in range(s.layers))
        # A departure: section 4.2 maps s ⊕ c ⊕ y straight to V. Going through H first is a fifth of the work.
        self.narrow = nn.Linear(3 * H + E, E if s.tie else H, bias=False)
        self.output = nn.Linear(self.narrow.out_features, V)

    def forward(self, y: Tensor, states: Sequence[Tensor],
                memory: Sequence[Tensor]) -> tuple[list[Tensor], Tensor, Tensor]:
        """One step from the previous word's vector y. `states` has one s for each layer, the top one last."""
        c, alpha = self.attention(states[-1], *memory)            # c_i = Attention(h, s_{i-1})
        new = [self.cells[0](torch.cat([c, y], -1), states[0])]   # s_i = GRU(s_{i-1}, c_i ⊕ y_{i-1})
        for layer in range(1, len(states)):
            new.append(self.cells[layer](self.dropout(new[-1]), states[layer]))
        return new, c, alpha

    def readout(self, s: Tensor, c: Tensor, y: Tensor) -> Tensor:
        """p(y_i) = softmax(self.output(readout))."""
        return self.narrow(torch.cat([self.dropout(torch.cat([s, c], -1)), y], -1))


class Seq2Seq(nn.Module):
    """The whole model. `forward` is the loss; `start` and `step` are for search.py and never see a reference."""

    def __init__(self, s: Settings, V: int, n_labels: int) -> None:
        super().__init__()
        self.encoder, self.decoder, self.smoothing = Encoder(s, V, n_labels), Decoder(s, V), s.label_smoothing
        for embed in (self.encoder.embed, self.decoder.embed):
            nn.init.normal_(embed.weight, std=s.embedding_std)
        if s.tie:
            self.decoder.embed.weight = self.decoder.output.weight = self.encoder.embed.weight
            self.decoder.output.bias.data = zipf(V)
        self.pointer = Pointer(3 * s.hidden + s.embedding) if s.copy else None

    def encode(self, source: Source) -> tuple[list[Tensor], list[Tensor]]:
        """The decoder's first states, and the memory that it attends to: keys, vectors, and which are words."""
        h, last = self.encoder(source)
        return list(torch.tanh(self.decoder.bridge(last))), [self.decoder.attention.key(h), h, source.words != PAD]

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Cross-entropy under teacher forcing, per sentence, and its parts for the log."""
        states, memory = self.encode(batch.source)
        ys = self.decoder.dropout(self.decoder.embed(batch.previous))  # (B, I, E)
        steps = []
        for y in ys.unbind(1):
            states, c, alpha = self.decoder(y, states, memory)
            steps.append((states[-1], c, alpha))
        s, c, alpha = (batch.unpad(torch.stack(column, 1)) for column in zip(*steps, strict=True))  # N rows each
        y, target = batch.unpad(ys), batch.unpad(batch.target)
        x = self.decoder.readout(s, c, y)
        ce = generated = word_losses(self.decoder.output, x, target)   # (N,) -log p(y_i)
        if self.pointer:
            ce = self.pointer.losses(generated, torch.cat([s, c, y], -1), alpha, batch)
        loss = ce
        if self.smoothing:
            loss = ce.lerp(generated + logit_above_mean(self.decoder.output, x, target), self.smoothing)
        return loss.sum() / len(ys), {"ce": ce.sum() / len(ys)}

    def start(self, source: Source, sample: bool = False) -> tuple[list[Tensor], list[tuple[Tensor, Tensor]]]:
        """The search's first state. This model has no z to sample and writes no drafts."""
        states, memory = self.encode(source)
        return [source.pointers, *memory, *states], []

    def step(self, state: list[Tensor], word: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The next word's log-probabilities, the attention, and the next state."""
        pointers, memory, states = state[0], state[1:4], state[4:]
        y = self.decoder.embed(word.masked_fill(word >= self.decoder.embed.num_embeddings, UNK))
        states, c, alpha = self.decoder(y, states, memory)
        logits = F.linear(self.decoder.readout(states[-1], c, y), *aligned(self.decoder.output))  # (B, V)
        state = [pointers, *memory, *states]
        if self.pointer:
            return self.pointer(logits, torch.cat([states[-1], c, y], -1), alpha, pointers), alpha, state
        return logits.log_softmax(-1), alpha, state


# The paper ends here. The rest serves --copy and --label-smoothing.

class Pointer(nn.Module):
    """The pointer-generator of See et al. 2017: p(w) = g p_vocabulary(w) + (1 - g) (attention on w in the source)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(size, 1)

    def forward(self, logits: Tensor, features: Tensor, alpha: Tensor, pointers: Tensor) -> Tensor:
        g = torch.sigmoid(self.gate(features))                       # (B, 1)
        p = F.pad(g * logits.softmax(-1), (0, alpha.shape[1]))       # (B, V + J) with room for unknown source words
        return p.scatter_add_(1, pointers, (1 - g) * alpha).log()

    def losses(self, generated: Tensor, features: Tensor, alpha: Tensor, batch: Batch) -> Tensor:
        """Minus `forward` at the reference's words, without building the whole distribution."""
        g = torch.sigmoid(self.gate(features)).squeeze(1)  # (N,)
        is_target = batch.unpad(batch.pointers[:, :, None] == batch.source.pointers[:, None, :])  # (N, J)
        can_generate = batch.unpad(batch.pointers == batch.target)  # (N,) else it must be copied
        return -(g * (-generated).exp() * can_generate + (1 - g) * (alpha * is_target).sum(1) + 1e-20).log()


def logit_above_mean(output: nn.Linear, x: Tensor, target: Tensor) -> Tensor:
    """Added to the target's loss, this gives the mean loss over all V words, at none of their cost."""
    weight = output.weight.index_select(0, target) - output.weight.mean(0)
    return (x * weight).sum(1) + output.bias.index_select(0, target) - output.bias.mean()
