"""Paper A: Chi and Xiang 2021, "Augmenting Paraphrase Generation with Syntax Information Using Graph Convolutional
Networks". This is its Figure 1:

    source words -> embeddings -> BiGRU -> GCN over the dependency tree -> h_1 ... h_J
                                                                               | attention
    previous word y_{i-1} -> embedding -> GRU (s_i) <- context c_i <-----------+
                                           +-> p(y_i)

Shapes: B sentences, J source words, I target words, N real (unpadded) target words in a batch, V vocabulary,
E embedding size, H hidden size, D = 2H, R size of the readout.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from data import PAD, Batch, Source


@dataclass(frozen=True)
class Config:
    """The defaults are section 5.2's, for Quora."""
    embedding: int = 256
    hidden: int = 128
    layers: int = 1             # of the BiGRU and of the decoder
    dropout: float = 0.2
    gcn_layers: int = 1         # 0 gives the paper's RNN baseline
    gates: bool = True
    gcn_weights: str = "label"  # or "direction": all arcs of one direction share a matrix
    edge_dropout: float = 0.2
    gcn_dropout: bool = False   # whether "dropout between layers" includes the GCN's input
    embedding_std: float = 1.0


class SyntacticGCN(nn.Module):
    """Section 2.2: each word sums gated messages from itself, from its head and from its dependents.

    A[b, u, v] is not 0 where word u is the head of word v, and labels[b, v] is that arc's label. So A.mT @ x brings
    each word its head's vector, and A @ x the sum of its dependents' vectors.
    """

    def __init__(self, D: int, n_labels: int, gated: bool = True) -> None:
        super().__init__()
        self.gated = gated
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

    def forward(self, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        # A word has one head, so an arc's label belongs to the word, which needs that label's two maps only.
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
    order = labels.flatten().argsort(stable=True).to(x.device)
    counts = labels.flatten().bincount(minlength=len(maps)).tolist()
    groups = x.flatten(0, 1).index_select(0, order).split(counts)
    mapped = torch.cat([linear(group) for linear, group in zip(maps, groups, strict=True)])
    return mapped.index_select(0, order.argsort()).unflatten(0, x.shape[:2])  # each word back in its place


class Encoder(nn.Module):
    """Section 4.1: embeddings, a BiGRU, then the GCN."""

    def __init__(self, config: Config, V: int, n_labels: int) -> None:
        super().__init__()
        H = config.hidden
        self.labelled = config.gcn_weights == "label"
        self.n_labels = n_labels if self.labelled else 1
        self.embed = nn.Embedding(V, config.embedding)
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
            h = self.convolve(layer, h, source.adjacency, labels)  # Eq. 2: each layer reads the one before
        return h, last

    def convolve(self, layer: nn.Module, h: Tensor, A: Tensor, labels: Tensor) -> Tensor:
        """One layer. In training some arcs are dropped, and the others weigh more. A self-loop is never dropped."""
        return layer(self.gcn_dropout(h), self.edge_dropout(A), labels)


class Memory(NamedTuple):
    """What the decoder attends to."""
    words: Tensor  # (B, J) the source
    h: Tensor      # (B, J, D) its vectors
    keys: Tensor   # (B, J, H) attention's map of h. It is the same at each step, so it is computed once


class AdditiveAttention(nn.Module):
    """Section 2.1 (Bahdanau): how much the decoder, in state s, should look at each source word."""

    def __init__(self, H: int) -> None:
        super().__init__()
        self.query = nn.Linear(H, H, bias=False)
        self.key = nn.Linear(2 * H, H, bias=False)
        self.energy = nn.Linear(H, 1, bias=False)

    def forward(self, s: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        query = self.query(s)[:, None]                                # (B, 1, H)
        e = self.energy(torch.tanh(query + memory.keys)).squeeze(-1)  # (B, J) e_ij = a(s_{i-1}, h_j)
        e = e.masked_fill(memory.words == PAD, -torch.inf)            # padding gets no attention
        alpha = e.softmax(-1)                                         # (B, J)
        c = (alpha[:, None] @ memory.h).squeeze(1)                    # (B, D) c_i = sum_j alpha_ij h_j
        return c, alpha


class State(NamedTuple):
    """What the decoder carries from one word to the next."""
    s: list[Tensor]  # (B, H) for each layer, the top one last
    memory: Memory


class Step(NamedTuple):
    """What the decoder has in hand when it chooses a word. There is a row for each word to choose."""
    s: Tensor      # (N, H) its top state
    c: Tensor      # (N, D) the context
    y: Tensor      # (N, E) the word before
    alpha: Tensor  # (N, J) the attention


class Decoder(nn.Module):
    """Section 4.2: a GRU that attends to the source before each word."""

    def __init__(self, config: Config, V: int, R: int) -> None:
        super().__init__()
        E = config.embedding
        H = config.hidden
        D = 2 * H
        self.embed = nn.Embedding(V, E)
        self.dropout = nn.Dropout(config.dropout)
        self.bridge = nn.Linear(D, H)  # from the encoder's last state to the decoder's first
        self.attention = AdditiveAttention(H)
        self.cells = nn.ModuleList([nn.GRUCell(D + E, H)])
        for _ in range(1, config.layers):
            self.cells.append(nn.GRUCell(H, H))
        # A departure: section 4.2 maps s ⊕ c ⊕ y straight to V. Going through R first is a fifth of the work.
        self.narrow = nn.Linear(H + D + E, R, bias=False)
        self.output = nn.Linear(R, V)

    def forward(self, y: Tensor, state: State) -> tuple[Step, State]:
        """One step, from the previous word's vector y."""
        c, alpha = self.attention(state.s[-1], state.memory)    # c_i = Attention(h, s_{i-1})
        s = [self.cells[0](torch.cat([c, y], -1), state.s[0])]  # s_i = GRU(s_{i-1}, c_i ⊕ y_{i-1})
        for layer in range(1, len(self.cells)):
            s.append(self.cells[layer](self.dropout(s[-1]), state.s[layer]))
        return Step(s[-1], c, y, alpha), State(s, state.memory)

    def readout(self, step: Step) -> Tensor:
        """The vector that chooses the word: p(y_i) = softmax(self.output(readout))."""
        s_and_c = self.dropout(torch.cat([step.s, step.c], -1))  # y has had its dropout
        return self.narrow(torch.cat([s_and_c, step.y], -1))     # (N, R)


class Seq2Seq(nn.Module):
    """The whole model. `forward` is the loss; `start` and `step` generate, and never see a reference."""

    encoder_class = Encoder

    def __init__(self, config: Config, V: int, n_labels: int) -> None:
        super().__init__()
        self.encoder = self.encoder_class(config, V, n_labels)
        self.decoder = Decoder(config, V, self.readout_size(config))
        self.criterion = nn.CrossEntropyLoss(reduction="none")
        nn.init.normal_(self.encoder.embed.weight, std=config.embedding_std)
        nn.init.normal_(self.decoder.embed.weight, std=config.embedding_std)

    def readout_size(self, config: Config) -> int:
        return config.hidden

    def start(self, source: Source) -> State:
        """Read the source. The decoder's first state comes from the BiGRU's last ones."""
        h, last = self.encoder(source)
        s = torch.tanh(self.decoder.bridge(last))  # (layers, B, H)
        return State(list(s), Memory(source.words, h, self.decoder.attention.key(h)))

    # Training

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss per sentence, and its terms by name for the log."""
        return self.loss(self.teacher_force(batch), batch)

    def teacher_force(self, batch: Batch) -> Step:
        """Run the decoder along the reference: at each step it is fed the right word, whatever it would have said."""
        state = self.start(batch.source)
        ys = self.decoder.dropout(self.decoder.embed(batch.previous))  # (B, I, E)
        steps = []
        for y in ys.unbind(1):
            step, state = self.decoder(y, state)
            steps.append(step)
        return Step(s=batch.unpad(torch.stack([step.s for step in steps], 1)),
                    c=batch.unpad(torch.stack([step.c for step in steps], 1)),
                    y=batch.unpad(ys),
                    alpha=batch.unpad(torch.stack([step.alpha for step in steps], 1)))

    def loss(self, steps: Step, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        B = len(batch.target)
        cross_entropy = self.word_losses(steps, batch).sum() / B
        return cross_entropy, {"ce": cross_entropy}

    def word_losses(self, steps: Step, batch: Batch) -> Tensor:
        """How unlikely each word of the references is: -log p(y_i). (N,)"""
        logits = self.decoder.output(self.decoder.readout(steps))  # (N, V)
        return self.criterion(logits, batch.unpad(batch.target))

    # Generating

    def step(self, state: State, word: Tensor) -> tuple[Tensor, Tensor, State]:
        """Given the word just written: the next word's log-probabilities, the attention, and the next state."""
        step, state = self.decoder(self.decoder.embed(word), state)
        return self.next_word(step, state), step.alpha, state

    def next_word(self, step: Step, state: State) -> Tensor:
        """log p(y_i), for every word of the vocabulary. (B, V)"""
        return self.decoder.output(self.decoder.readout(step)).log_softmax(-1)
