"""Paper A: Chi and Xiang 2021, "Augmenting Paraphrase Generation with Syntax Information Using Graph Convolutional
Networks". This is its Figure 1:

    source words -> embeddings -> BiGRU -> GCN over the dependency tree -> h_1 ... h_J
                                                                               | attention
    previous word y_{i-1} -> embedding -> GRU (s_i) <- context c_i <-----------+
                                           +-> p(y_i)

Shapes: B sentences, J source words, I target words, N real (unpadded) target words in a batch, V vocabulary,
E embedding size, H hidden size, D = 2H, F size of the decoder's features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from data import PAD, Batch, Source


@dataclass(frozen=True)
class Config:
    """The defaults are section 5.2's, for Quora. Each number, string or truth value here is a flag of `train`."""
    embedding: int = 256        # size of a word vector
    hidden: int = 128           # size of a recurrent state
    layers: int = 1             # recurrent layers, in the encoder and in the decoder
    dropout: float = 0.2        # between layers
    gcn_layers: int = 1         # depth of the GCN; 0 gives the paper's RNN baseline
    gates: bool = True          # gate each arc (Eq. 4)
    gcn_weights: Literal["label", "direction"] = "label"  # with "direction", arcs of one direction share a matrix
    edge_dropout: float = 0.2   # share of the arcs that are dropped in training
    gcn_dropout: bool = False   # whether "dropout between layers" includes the GCN's input
    embedding_std: float = 1.0  # standard deviation of the first word vectors
    readout: int = 0            # size of the vector that chooses a word; 0 is `hidden`
    encoder: Callable[..., Any] | None = None  # a class of your own, to build in the place of Encoder
    decoder: Callable[..., Any] | None = None  # and of Decoder


class SyntacticGCN(nn.Module):
    """Section 2.2: each word sums gated messages from itself, from its head and from its dependents.

    A[b, u, v] is not 0 where word u is the head of word v, and labels[b, v] is that arc's label. So A.mT @ x brings
    each word its head's vector, and A @ x the sum of its dependents' vectors.
    """

    def __init__(self, D: int, n_labels: int, gated: bool = True) -> None:
        super().__init__()
        self.gated = gated
        # One linear map for each kind of edge. Its first D rows are the paper's W and b, which make the message.
        # With gates it has one more row, the last: that is the gate's ŵ and b̂ of Eq. 4.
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

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        # Eq. 5 is this sum for each word v, where m(map, u) stands for self.message(map(h[u])):
        #
        #     total[v] = m(loop, v)                                       from itself
        #              + sum over u of A[u, v] * m(down[labels[v]], u)    from its head
        #              + sum over u of A[v, u] * m(up[labels[u]], u)      from its dependents
        #
        # Below is a quicker form. A word has one head, so it needs only the two maps of its own label.
        # Edge dropout leaves the arcs that it keeps above 1. That weight is for the message, and must not change the
        # vector that the message and its gate are made from. So A.sign() puts each arc back to 1 to fetch the heads.
        heads = A.sign().mT @ h                                       # (B, J, D) each word's head's vector
        from_head = self.message(by_label(self.down, heads, labels))  # (B, J, D)
        to_head = self.message(by_label(self.up, h, labels))          # (B, J, D)
        arc_in = A.sum(1)[..., None]                                  # (B, J, 1) 0 for a root, which hears no head
        total = self.message(self.loop(h))
        total = total + arc_in * from_head
        total = total + A @ to_head
        return torch.relu(total)  # Eq. 5


def by_label(maps: nn.ModuleList, x: Tensor, labels: Tensor) -> Tensor:
    """maps[labels[b, j]](x[b, j]) for every word. Sorted by label, the words need one matrix product for each."""
    if len(maps) == 1:
        return maps[0](x)
    order = labels.flatten().argsort(stable=True)
    counts = labels.flatten().bincount(minlength=len(maps)).tolist()
    groups = x.flatten(0, 1).index_select(0, order).split(counts)
    mapped = torch.cat([linear(group) for linear, group in zip(maps, groups, strict=True)])
    return mapped.index_select(0, order.argsort()).unflatten(0, x.shape[:2])  # each word back in its place


class Encoder(nn.Module):
    """Section 4.1: embeddings, a BiGRU, then the GCN."""

    def __init__(self, config: Config, embed: nn.Embedding, n_labels: int) -> None:
        super().__init__()
        H = config.hidden
        self.labelled = config.gcn_weights == "label"
        self.n_labels = n_labels if self.labelled else 1
        self.embed = embed
        self.dropout = nn.Dropout(config.dropout)
        self.bigru = nn.GRU(config.embedding, H, config.layers, batch_first=True, bidirectional=True,
                            dropout=config.dropout if config.layers > 1 else 0)
        self.gcn_dropout = nn.Dropout(config.dropout if config.gcn_dropout else 0)
        self.edge_dropout = nn.Dropout(config.edge_dropout)
        self.gcn = nn.ModuleList(SyntacticGCN(2 * H, self.n_labels, config.gates) for _ in range(config.gcn_layers))

    def forward(self, source: Source) -> tuple[Tensor, Tensor]:
        """The words' vectors, and the BiGRU's last states."""
        x = self.dropout(self.embed(source.words))  # (B, J, E)
        packed = pack_padded_sequence(x, source.lengths, batch_first=True, enforce_sorted=False)
        packed, last = self.bigru(packed)                     # packed, so that it never reads padding
        h, _ = pad_packed_sequence(packed, batch_first=True)  # (B, J, D) forward ⊕ backward
        last = torch.cat([last[0::2], last[1::2]], -1)        # (layers, B, D) likewise
        labels = source.labels if self.labelled else torch.zeros_like(source.labels)
        for layer in self.gcn:
            A = self.edge_dropout(source.adjacency)    # in training some arcs are dropped, but never a self-loop
            h = layer(self.gcn_dropout(h), A, labels)  # Eq. 2: each layer reads the one before
        return h, last


class Memory(NamedTuple):
    """What the decoder attends to."""
    words: Tensor  # (B, J) the source
    h: Tensor      # (B, J, D) its vectors


class AdditiveAttention(nn.Module):
    """Section 2.1 (Bahdanau): how much the decoder, in state s, should look at each source word."""

    def __init__(self, H: int) -> None:
        super().__init__()
        self.query = nn.Linear(H, H, bias=False)
        self.key = nn.Linear(2 * H, H, bias=False)
        self.energy = nn.Linear(H, 1, bias=False)

    def forward(self, s: Tensor, keys: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """`keys` is self.key(memory.h). It is the same at each step, so the decoder computes it once."""
        query = self.query(s)[:, None]                         # (B, 1, H)
        e = self.energy(torch.tanh(query + keys)).squeeze(-1)  # (B, J) e_ij = a(s_{i-1}, h_j)
        e = e.masked_fill(memory.words == PAD, -torch.inf)     # padding gets no attention
        alpha = e.softmax(-1)                                  # (B, J)
        c = (alpha[:, None] @ memory.h).squeeze(1)             # (B, D) c_i = sum_j alpha_ij h_j
        return c, alpha


class State(NamedTuple):
    """What the decoder carries from one word to the next."""
    s: list[Tensor]  # (B, H) for each layer, the top one last
    keys: Tensor     # (B, J, H)


class Decoder(nn.Module):
    """Section 4.2: a GRU that attends to the source before each word."""

    def __init__(self, config: Config, embed: nn.Embedding) -> None:
        super().__init__()
        E = config.embedding
        H = config.hidden
        D = 2 * H
        self.size = H + D + E  # F
        self.embed = embed
        self.dropout = nn.Dropout(config.dropout)
        self.bridge = nn.Linear(D, H)  # from the encoder's last state to the decoder's first
        self.attention = AdditiveAttention(H)
        self.cells = nn.ModuleList([nn.GRUCell(D + E, H)])
        for _ in range(1, config.layers):
            self.cells.append(nn.GRUCell(H, H))

    def start(self, h: Tensor, last: Tensor) -> State:
        s = torch.tanh(self.bridge(last))  # (layers, B, H)
        return State(list(s), self.attention.key(h))

    def forward(self, previous: Tensor, state: State, memory: Memory) -> tuple[Tensor, Tensor, State]:
        """After each of the words `previous` (B, I): the features that choose the next, and the attention."""
        ys = self.dropout(self.embed(previous))  # (B, I, E)
        s = list(state.s)
        outputs, alphas = [], []
        for y in ys.unbind(1):
            c, alpha = self.attention(s[-1], state.keys, memory)  # c_i = Attention(h, s_{i-1})
            s[0] = self.cells[0](torch.cat([c, y], -1), s[0])     # s_i = GRU(s_{i-1}, c_i ⊕ y_{i-1})
            for layer in range(1, len(s)):
                s[layer] = self.cells[layer](self.dropout(s[layer - 1]), s[layer])
            outputs.append(torch.cat([s[-1], c], -1))
            alphas.append(alpha)
        features = torch.cat([self.dropout(torch.stack(outputs, 1)), ys], -1)  # (B, I, F) s_i ⊕ c_i ⊕ y_{i-1}
        return features, torch.stack(alphas, 1), State(s, state.keys)


class Steps(NamedTuple):
    """What the decoder has in hand when it chooses a word. There is a row for each word to choose."""
    features: Tensor  # (N, F)
    alpha: Tensor     # (N, J) the attention, by which a model could copy a source word


class Output(nn.Module):
    """Section 4.2: p(y_i) is a softmax of a linear map of the decoder's features."""

    def __init__(self, F: int, readout: int, V: int) -> None:
        super().__init__()
        # The paper's equation maps the features straight to V. The code that it builds on, its reference 30, narrows
        # them first, and so do we. That is a fifth of the work.
        self.narrow = nn.Linear(F, readout, bias=False)
        self.linear = nn.Linear(readout, V)
        self.criterion: nn.Module = nn.CrossEntropyLoss(reduction="none")  # a loss for each word

    def logits(self, steps: Steps) -> Tensor:
        return self.linear(self.narrow(steps.features))  # (N, V)

    def forward(self, steps: Steps, batch: Batch) -> Tensor:
        """-log p(y_i), for each word of the references. (N,)"""
        return self.criterion(self.logits(steps), batch.unpad(batch.target))

    def log_p(self, steps: Steps) -> Tensor:
        """log p(y_i), for every word of the vocabulary. (N, V)"""
        return self.logits(steps).log_softmax(-1)


class Seq2Seq(nn.Module):
    """The whole model. `forward` is the loss; `start` and `step` generate, and never see a reference."""

    def __init__(self, config: Config, V: int, n_labels: int) -> None:
        super().__init__()
        source_embed = nn.Embedding(V, config.embedding)
        self.encoder = (config.encoder or Encoder)(config, source_embed, n_labels)
        target_embed = nn.Embedding(V, config.embedding)
        self.decoder = (config.decoder or Decoder)(config, target_embed)
        self.output: Any = Output(self.decoder.size, config.readout or config.hidden, V)
        self.embeddings = source_embed, target_embed  # the word vectors, to tie or to fill from GloVe
        for embed in self.embeddings:
            nn.init.normal_(embed.weight, std=config.embedding_std)

    def start(self, source: Source) -> tuple[Any, Memory]:
        """Read the source. Returns the decoder's first state, and what it attends to."""
        h, last = self.encoder(source)
        return self.decoder.start(h, last), Memory(source.words, h)

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss per sentence, and its terms by name for the log."""
        B = len(batch.target)
        state, memory = self.start(batch.source)
        # Teacher forcing: at each step the decoder is fed the reference's word, whatever it would have said.
        features, alpha, _ = self.decoder(batch.previous, state, memory)
        steps = Steps(batch.unpad(features), batch.unpad(alpha))
        cross_entropy = self.word_losses(steps, batch).sum() / B
        return cross_entropy, {"ce": cross_entropy}

    def word_losses(self, steps: Steps, batch: Batch) -> Tensor:
        """How unlikely each word of the references is. (N,)"""
        return self.output(steps, batch)

    def step(self, so_far: tuple[Any, Memory], word: Tensor) -> tuple[Tensor, Tensor, tuple[Any, Memory]]:
        """Given the word just written (B,): the next word's log-probabilities, the attention, and the next `so_far`."""
        state, memory = so_far
        features, alpha, state = self.decoder(word[:, None], state, memory)
        steps = Steps(features[:, 0], alpha[:, 0])
        return self.output.log_p(steps), steps.alpha, (state, memory)
