"""Paper B: Aggarwal, Kumari, Bansal and Krishnamurthy 2018, "ReDecode Framework for Iterative Improvement in
Paraphrase Generation". This is its Figure 1:

    source -> sampling encoder -> mean, variance -> z ----+---------------------------+
       |                                                  v                           v
       +----> sentence encoder -> h_1 ... h_J -------> decoder 1 -> softmax ------> decoder 2 -> ...
                                              attention             vectors attention

Shapes: B sentences, J source words, I target words, T draft words, M = J or T, N real (unpadded) target words in a
batch, V vocabulary, E embedding size, H hidden size, Z size of z. x is the source's vectors, and y those of the words
that a decoder is fed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from data import BOS, EOS, PAD, Batch, Source, zipf


@dataclass(frozen=True)
class Config:
    """The defaults are the paper's sizes. Each number, string or truth value here is a flag of `train`."""
    embedding: int = 300
    hidden: int = 600
    latent: int = 1100                 # size of z
    layers: int = 2                    # of the sentence encoder and of each decoder
    max_length: int = 15
    decoders: int = 1                  # in the chain
    attention: bool = True             # Luong's
    posterior_reference: bool = False  # in training, z also reads the reference
    multisample: bool = False          # add the loss of Eq. 5
    # The paper doesn't give these three.
    draft_gradient: bool = False       # a decoder's loss also trains the one before
    dropout: float = 0.0
    embedding_std: float = 0.4


VARIANTS = {  # Table 2
    "vae-s": Config(attention=False),
    "vae-ref": Config(attention=False, posterior_reference=True),
    "vae-var": Config(multisample=True),
    "vae-iterdec2": Config(decoders=2),
    "vae-itervar": Config(decoders=2, multisample=True),
    "vae-iterdec3": Config(decoders=3),
}
SMALL: dict[str, Any] = dict(hidden=128, latent=32, dropout=0.1)  # what trains, unless you give --preset paper

Cells = tuple[Tensor, Tensor]  # an LSTM's hidden and cell states, each (layers, B, H)


def small(config: Config) -> Config:
    """A variant that is small enough for a laptop. A size that the variant itself sets stays as it is."""
    sizes = {name: size for name, size in SMALL.items() if getattr(config, name) == getattr(Config(), name)}
    return replace(config, **sizes)


def read(lstm: nn.LSTM, x: Tensor, lengths: Tensor, cells: Cells | None = None) -> tuple[Tensor, Cells]:
    """lstm(x, cells), on each sentence without its padding."""
    packed = pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
    packed, last = lstm(packed, cells)
    outputs, _ = pad_packed_sequence(packed, batch_first=True, total_length=x.shape[1])
    return outputs, last


class SamplingEncoder(nn.Module):
    """One LSTM layer, then f1 and f2, which give the mean and the (log) variance of z."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.lstm = nn.LSTM(config.embedding, config.hidden, batch_first=True)
        self.f1 = nn.Linear(config.hidden, config.latent)
        self.f2 = nn.Linear(config.hidden, config.latent)

    def forward(self, *sentences: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Read the source's vectors (with their lengths), and for VAE-REF the reference's after them."""
        cells = None
        for vectors, lengths in sentences:
            _, cells = read(self.lstm, vectors, lengths, cells)
            hidden, _ = cells
        v = hidden[0]                  # (B, H)
        return self.f1(v), self.f2(v)  # (B, Z) each


def draw(mean: Tensor, log_variance: Tensor, noise: Tensor | None = None) -> Tensor:
    """The expectation of Eq. 1 is taken with one z ~ N(mean, variance), written so that gradients reach both."""
    deviation = (log_variance / 2).exp()
    if noise is None:
        noise = torch.randn_like(mean)
    return mean + deviation * noise


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The second term of Eq. 1, KL(N(mean, variance) || N(0, 1)), for each dimension of z."""
    return (mean**2 + log_variance.exp() - log_variance - 1) / 2  # (B, Z)


def pairwise_similarity(cells: Tensor) -> Tensor:
    """Eq. 5: the cosines of each two of three states (3, B, H), summed, per sentence."""
    draws, B, _ = cells.shape
    cosines = [F.cosine_similarity(cells[i], cells[j]) for i, j in combinations(range(draws), 2)]
    return torch.stack(cosines).sum() / B


class Memory(NamedTuple):
    """What a decoder attends to."""
    vectors: Tensor  # (B, M, H)
    is_word: Tensor  # (B, M) False for padding


class LuongAttention(nn.Module):
    """Scores s W m, for a state s and a vector m. Nothing here feeds back into the LSTM: all steps attend at once."""

    def __init__(self, H: int) -> None:
        super().__init__()
        self.W = nn.Linear(H, H, bias=False)

    def forward(self, s: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        scores = self.W(s) @ memory.vectors.mT                             # (B, I, M)
        scores = scores.masked_fill(~memory.is_word[:, None], -torch.inf)  # padding gets no attention
        alpha = scores.softmax(-1)                                         # (B, I, M)
        context = alpha @ memory.vectors                                   # (B, I, H)
        return context, alpha


class Draft(NamedTuple):
    """What a decoder wrote for the next one, without a reference."""
    words: Tensor      # (B, T)
    attention: Tensor  # (B, T, M)
    memory: Memory     # its softmax vectors, projected


class State(NamedTuple):
    """What a decoder carries from one word to the next."""
    z: Tensor                     # (B, Z)
    memories: list[Memory]        # one, or none in the baselines VAE-S and VAE-REF
    hidden: Tensor                # (B, layers, H)
    cell: Tensor                  # (B, layers, H)
    drafts: Sequence[Draft] = ()  # of the decoders before it, to be shown and scored

    @property
    def cells(self) -> Cells:
        """As an LSTM takes them, with the layers first."""
        return self.hidden.transpose(0, 1).contiguous(), self.cell.transpose(0, 1).contiguous()


class Decoder(nn.Module):
    """A stacked LSTM that gets z at every step, attention, and a projection to the vocabulary."""

    def __init__(self, config: Config, V: int, memories: int) -> None:
        super().__init__()
        H = config.hidden
        self.lstm = nn.LSTM(config.embedding + config.latent, H, config.layers, batch_first=True)
        self.attentions = nn.ModuleList(LuongAttention(H) for _ in range(memories))
        self.combine = nn.Linear(H + memories * H, H)
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(H, V)

    def forward(self, y: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """Features, where p(word) = softmax(self.output(features)); the attention; and the state after y."""
        s, (hidden, cell) = self.lstm(beside(y, state.z), state.cells)  # (B, I, H)
        contexts, alphas = [], []
        for attention, memory in zip(self.attentions, state.memories, strict=True):
            context, alpha = attention(s, memory)
            contexts.append(context)
            alphas.append(alpha)
        s_and_contexts = self.dropout(torch.cat([s, *contexts], -1))
        features = torch.tanh(self.combine(s_and_contexts))  # (B, I, H)
        B, I, _ = y.shape
        alpha = alphas[0] if alphas else y.new_zeros(B, I, 0)  # (B, I, M). The baselines attend to nothing: M is 0
        return features, alpha, state._replace(hidden=hidden.transpose(0, 1), cell=cell.transpose(0, 1))


def beside(y: Tensor, z: Tensor) -> Tensor:
    """The same z beside each word's vector: (B, I, E) and (B, Z) to (B, I, E + Z)."""
    I = y.shape[1]
    return torch.cat([y, z[:, None].expand(-1, I, -1)], -1)


class Link(nn.Module):
    """What stands between two decoders: it turns the softmax vectors of one into the memory of the next.

    A departure: the paper attends over them in V dimensions, and we project each to H first. Row w of the projection
    acts as an embedding of word w, for the attention's scores and for its context.
    """

    def __init__(self, config: Config, V: int) -> None:
        super().__init__()
        self.draft_gradient = config.draft_gradient
        self.projection = nn.Embedding(V, config.hidden)

    def project(self, p: Tensor) -> Tensor:
        return p @ self.projection.weight  # (..., V) to (..., H)

    def choose(self, p: Tensor) -> Tensor:
        """A free draft's next word is the likeliest. Another link might draw it at random."""
        return p.argmax(-1)

    def training_draft(self, logits: Tensor, batch: Batch, state: State) -> Memory:
        """The draft in training: the softmax vectors of a decoder that started in `state`, and was fed the reference.

        Vector t + 1 depends on reference word t, and the next decoder attends to all the vectors. So it can read the
        answer: this is the reference leak. A link without the leak would draft freely from `state`.
        """
        if not self.draft_gradient:  # with gradients, the decoder learns to signal the reference, and writes much worse
            logits = logits.detach()
        vectors = batch.pad(self.project(logits.softmax(-1)))  # (B, I, H)
        return Memory(vectors, batch.target != PAD)

    def forward(self, draft: Memory, source: Source, first: State) -> State:
        """Eq. 3: the next decoder attends to the draft. That and z are all it has, so it starts from zeros.

        The paper makes no use of `source` here. Another link might show it to the next decoder too.
        """
        return State(first.z, [draft], torch.zeros_like(first.hidden), torch.zeros_like(first.cell))


def initialise(lstm: nn.LSTM, *linears: nn.Linear) -> None:
    """The paper gives no initialisation. With torch's the inputs hardly count, and learning starts very slowly."""
    for input_weight, *_ in lstm.all_weights:  # of each layer
        nn.init.normal_(input_weight, std=2 / input_weight.shape[1] ** 0.5)
    for linear in linears:
        nn.init.normal_(linear.weight, std=1 / linear.in_features ** 0.5)


class ReDecode(nn.Module):
    """All six variants. `forward` is the loss; `start` and `step` generate, and never see a reference."""

    def __init__(self, config: Config, V: int) -> None:
        super().__init__()
        self.config = config
        self.embed = nn.Embedding(V, config.embedding)
        nn.init.normal_(self.embed.weight, std=config.embedding_std)
        self.dropout = nn.Dropout(config.dropout)
        self.sampler = SamplingEncoder(config)
        self.encoder = nn.LSTM(config.embedding, config.hidden, config.layers, batch_first=True)  # the sentence encoder
        decoders = [Decoder(config, V, memories=1 if config.attention else 0)]
        decoders += [Decoder(config, V, memories=1) for _ in range(1, config.decoders)]
        self.decoders: Any = nn.ModuleList(decoders)
        self.links: Any = nn.ModuleList(Link(config, V) for _ in range(1, config.decoders))  # one between each two
        self.criterion: nn.Module = nn.CrossEntropyLoss(reduction="none")  # a loss for each word
        self.weigh_kl: nn.Module = nn.Identity()  # the weight of the KL; the paper leaves it at 1

        initialise(self.sampler.lstm)
        initialise(self.encoder)
        for decoder in decoders:
            initialise(decoder.lstm, decoder.combine, decoder.output)
            decoder.output.bias.data = zipf(V)  # or the tanh before it saturates, just to learn the words' frequencies

    def encode(self, source: Source, x: Tensor, z: Tensor) -> State:
        """Eq. 2: decoder 1 attends to the sentence encoder's vectors. It starts from that encoder's last state."""
        h, (hidden, cell) = read(self.encoder, x, source.lengths)  # (B, J, H)
        memories = [Memory(h, source.words != PAD)] if self.config.attention else []
        return State(z, memories, hidden.transpose(0, 1), cell.transpose(0, 1))

    # Training

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss per sentence, and its terms by name for the log."""
        B = len(batch.target)
        x = self.dropout(self.embed(batch.source.words))  # (B, J, E)
        y = self.dropout(self.embed(batch.previous))      # (B, I, E)

        mean, log_variance = self.posterior(x, batch)            # Eq. 1: q(z | x)
        z = draw(mean, log_variance) if self.training else mean  # (B, Z)
        kl = kl_divergence(mean, log_variance)                   # Eq. 1, second term: (B, Z)

        first = self.encode(batch.source, x, z)  # Eq. 2
        state = first
        cross_entropies = []
        for k, decoder in enumerate(self.decoders):
            features, _, _ = decoder(y, state)              # it is fed the reference, whatever it would have said
            logits = decoder.output(batch.unpad(features))  # (N, V)
            cross_entropies.append(self.cross_entropy(logits, batch))
            if k < len(self.links):  # each decoder but the last drafts for the next
                draft = self.links[k].training_draft(logits, batch, state)
                state = self.links[k](draft, batch.source, first)  # Eq. 3
        loss = torch.stack(cross_entropies).mean() + self.weigh_kl(kl).sum() / B  # Eq. 4

        terms = {f"ce{k}": cross_entropy for k, cross_entropy in enumerate(cross_entropies, 1)}
        terms["kl"] = kl.sum() / B
        if self.config.multisample:
            zs = [z, draw(mean, log_variance), draw(mean, log_variance)]
            terms["multisample"] = self.multisample_loss(y, zs, state, batch)
            loss = loss + terms["multisample"]  # Eq. 5
        return loss, terms

    def posterior(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and log variance of z in training. The baseline VAE-REF also reads the reference."""
        sentences = [(x, batch.source.lengths)]
        if self.config.posterior_reference:
            sentences.append((self.embed(batch.target), batch.lengths))
        return self.sampler(*sentences)

    def cross_entropy(self, logits: Tensor, batch: Batch) -> Tensor:
        """The first term of Eq. 1: how unlikely one decoder finds the references, per sentence."""
        B = len(batch.target)
        return self.criterion(logits, batch.unpad(batch.target)).sum() / B

    def multisample_loss(self, y: Tensor, zs: list[Tensor], state: State, batch: Batch) -> Tensor:
        """Eq. 5: how alike the last decoder's final cell states are, for three draws of z."""
        finals = []
        for z in zs:  # attention doesn't feed the LSTM, so the LSTM alone gives the state
            _, (_, cell) = read(self.decoders[-1].lstm, beside(y, z), batch.lengths, state.cells)
            finals.append(cell[-1])  # (B, H) the top layer's
        return pairwise_similarity(torch.stack(finals))

    # Generating

    def start(self, source: Source) -> State:
        """The last decoder's first state, once the others have written their drafts."""
        first = self.first_state(source)
        state = first
        drafts = []
        for k, link in enumerate(self.links):
            draft = self.free_draft(k, state)
            state = link(draft.memory, source, first)  # Eq. 3
            drafts.append(draft)
        return state._replace(drafts=drafts)

    def first_state(self, source: Source) -> State:
        """Decoder 1's state, from the source alone. z is its mean, or a draw if the source brings noise for one."""
        x = self.embed(source.words)
        mean, log_variance = self.sampler((x, source.lengths))
        if self.config.posterior_reference:  # there is no reference now, so VAE-REF takes z from the prior
            mean = torch.zeros_like(mean)
            log_variance = torch.zeros_like(log_variance)
        z = mean if source.noise is None else draw(mean, log_variance, source.noise)
        return self.encode(source, x, z)

    def free_draft(self, k: int, state: State) -> Draft:
        """The draft when generating: the softmax vectors of a decoder that is fed its own words."""
        decoder = self.decoders[k]
        link = self.links[k]
        word = torch.full((len(state.z),), BOS, device=state.z.device)
        vectors, words, alphas = [], [], []
        for _ in range(self.config.max_length + 1):  # the end mark counts too
            ended = (word == EOS) | (word == PAD)
            if ended.all():
                break
            with torch.no_grad():
                features, alpha, state = decoder(self.embed(word[:, None]), state)
                p = decoder.output(features[:, 0]).softmax(-1)  # (B, V)
                p[:, [PAD, BOS]] = 0
                word = link.choose(p).masked_fill(ended, PAD)
            vectors.append(link.project(p))
            words.append(word)
            alphas.append(alpha[:, 0])
        written = torch.stack(words, 1)  # (B, T)
        return Draft(written, torch.stack(alphas, 1), Memory(torch.stack(vectors, 1), written != PAD))

    def step(self, state: State, word: Tensor) -> tuple[Tensor, Tensor, State]:
        """Given the word just written: the last decoder's log-probabilities, its attention, and the next state."""
        decoder = self.decoders[-1]
        features, alpha, state = decoder(self.embed(word[:, None]), state)
        log_p = decoder.output(features[:, 0]).log_softmax(-1)  # (B, V)
        return log_p, alpha[:, 0], state
