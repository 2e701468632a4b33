"""Paper B: Aggarwal, Kumari, Bansal and Krishnamurthy 2018, "ReDecode Framework for Iterative Improvement in
Paraphrase Generation". This is its Figure 1:

    source -> sampling encoder -> mean, variance -> z ----+---------------------------+
       |                                                  v                           v
       +----> sentence encoder -> h_1 ... h_J -------> decoder 1 -> softmax ------> decoder 2 -> ...
                                              attention             vectors attention

The paper comes first, whole. What we added to it stands below the line that says where it ends.

Shapes: B sentences, J source words, I target words, T draft words, M = J or T, N real (unpadded) target words in a
batch, V vocabulary, E embedding size, H hidden size, Z size of z. x is the source's vectors, and y those of the words
that a decoder is fed. A constructor's `s` is the settings; any other s is a decoder's state.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data import BOS, EOS, PAD, UNK, Batch, Source, zipf
from fast import CHUNK, Dropout, draw_words, read, word_losses
from hyperparameters import Settings

State = tuple[Tensor, Tensor]         # an LSTM's hidden and cell states, each (layers, B, H)
Memory = tuple[Tensor, Tensor]        # vectors to attend to (B, M, H), and which of them are words (B, M)
Reading = tuple[list[Memory], State]  # what a decoder attends to, and its first state
Draft = tuple[Tensor, Tensor]         # a decoder's words (B, T), and its attention (B, T, M)


class SamplingEncoder(nn.Module):
    """One LSTM layer, then f1 and f2, which give the mean and the (log) variance of z."""

    def __init__(self, s: Settings) -> None:
        super().__init__()
        self.lstm = nn.LSTM(s.embedding, s.hidden, batch_first=True)
        self.f1 = nn.Linear(s.hidden, s.latent)
        self.f2 = nn.Linear(s.hidden, s.latent)

    def forward(self, *sentences: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Read the source's vectors (with their lengths), and for VAE-REF the reference's after them."""
        state = None
        for vectors, lengths in sentences:
            # `read` stands for self.lstm(vectors, state), on each sentence without its padding.
            _, state = read(self.lstm, vectors, lengths, state)
            hidden, _ = state
        v = hidden[0]                  # (B, H)
        return self.f1(v), self.f2(v)  # (B, Z) each


def draw(mean: Tensor, log_variance: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """The expectation of Eq. 1 is taken with one z ~ N(mean, variance), written so that gradients reach both."""
    deviation = (log_variance / 2).exp()
    noise = torch.empty_like(mean).normal_(generator=generator)
    return mean + deviation * noise


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The second term of Eq. 1, KL(N(mean, variance) || N(0, 1)), for each dimension of z."""
    return (mean**2 + log_variance.exp() - log_variance - 1) / 2  # (B, Z)


def pairwise_similarity(cells: Tensor) -> Tensor:
    """Eq. 5: the cosines of each two of three states (3, B, H), summed, per sentence."""
    draws, B, _ = cells.shape
    cosines = [F.cosine_similarity(cells[i], cells[j]) for i, j in combinations(range(draws), 2)]
    return torch.stack(cosines).sum() / B


class LuongAttention(nn.Module):
    """Scores s W m. Nothing here feeds back into the LSTM, so all steps attend at once."""

    def __init__(self, H: int) -> None:
        super().__init__()
        self.W = nn.Linear(H, H, bias=False)

    def forward(self, s: Tensor, m: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.W(s) @ m.mT                                   # (B, I, M)
        scores = scores.masked_fill(~is_word[:, None], -torch.inf)  # padding gets no attention
        alpha = scores.softmax(-1)                                  # (B, I, M)
        context = alpha @ m                                         # (B, I, H)
        return context, alpha


class Decoder(nn.Module):
    """A stacked LSTM that gets z at every step, attention, and a projection to the vocabulary."""

    def __init__(self, s: Settings, V: int, first: bool) -> None:
        super().__init__()
        H = s.hidden
        memories = count_memories(s, first)  # one in the paper, and none in its two baselines
        self.lstm = nn.LSTM(s.embedding + s.latent, H, s.layers, batch_first=True)
        self.attentions = nn.ModuleList(LuongAttention(H) for _ in range(memories))
        self.combine = nn.Linear(H + memories * H, H)
        self.dropout = Dropout(s.dropout)  # stands for nn.Dropout
        self.output = nn.Linear(H, V)

    def forward(self, y: Tensor, z: Tensor, memories: list[Memory], state: State) -> tuple[Tensor, Tensor, State]:
        """Features, where p(word) = softmax(self.output(features)); the attention; and the LSTM's state."""
        s, state = self.lstm(beside(y, z), state)  # (B, I, H)
        contexts, alphas = [], []
        for attention, (m, is_word) in zip(self.attentions, memories, strict=True):
            context, alpha = attention(s, m, is_word)
            contexts.append(context)
            alphas.append(alpha)
        s_and_contexts = self.dropout(torch.cat([s, *contexts], -1))
        features = torch.tanh(self.combine(s_and_contexts))  # (B, I, H)
        alpha = alphas[0] if alphas else s[..., :0]          # (B, I, M), where M is 0 without attention
        return features, alpha, state


def beside(y: Tensor, z: Tensor) -> Tensor:
    """The same z beside each word's vector: (B, I, E) and (B, Z) to (B, I, E + Z)."""
    I = y.shape[1]
    return torch.cat([y, z[:, None].expand(-1, I, -1)], -1)


class DraftReader(nn.Module):
    """Turns the softmax vectors of one decoder into the memory of the next.

    The paper attends over them in V dimensions. Scores and contexts are linear in them, so projecting each vector once
    gives the same result. Row w of the projection acts as an embedding of word w, and starts like one.
    """

    def __init__(self, s: Settings, V: int) -> None:
        super().__init__()
        self.projection = nn.Embedding(V, s.hidden)
        self.bilstm = rereader(s)

    def project(self, p: Tensor) -> Tensor:
        return p @ self.projection.weight  # (..., V) to (..., H)

    def forward(self, m: Tensor, is_word: Tensor) -> Memory:
        if self.bilstm:
            m = reread(self.bilstm, m, is_word)
        return m, is_word


class SearchState(NamedTuple):
    """What a search carries from one word to the next. Each part has a row for each sentence."""
    z: Tensor               # (B, Z)
    hidden: Tensor          # (B, layers, H)
    cell: Tensor            # (B, layers, H)
    memory: Tensor          # (B, M, H) what the last decoder attends to
    is_word: Tensor         # (B, M)
    source: Tensor          # a second memory, which in the paper is empty
    source_is_word: Tensor


def flatten(z: Tensor, memories: list[Memory], state: State) -> SearchState:
    """A decoder's inputs as a search state. A memory that the model doesn't have is left empty."""
    hidden, cell = state
    empty = (z[:, :0], z[:, :0])
    first, second, *_ = [*memories, empty, empty]
    return SearchState(z, hidden.transpose(0, 1), cell.transpose(0, 1), *first, *second)


class ReDecode(nn.Module):
    """All six variants of Table 2. `forward` is the loss; `start` and `step` generate, and never see a reference."""

    def __init__(self, s: Settings, V: int) -> None:
        super().__init__()
        self.settings = s
        self.embed = nn.Embedding(V, s.embedding)
        self.embed.requires_grad_(not s.glove)  # the paper's GloVe vectors are frozen
        nn.init.normal_(self.embed.weight, std=s.embedding_std)
        self.dropout = Dropout(s.dropout)
        self.sampler = SamplingEncoder(s)
        self.encoder = nn.LSTM(s.embedding, s.hidden, s.layers, batch_first=True)  # the sentence encoder
        self.decoders = [Decoder(s, V, first=i == 0) for i in range(s.decoders)]
        self.readers = [DraftReader(s, V) for _ in range(s.decoders - 1)]
        self.chain = nn.ModuleList([*self.decoders, *self.readers])  # so that torch finds their weights
        self.extend()
        # The paper gives no initialisation, and torch's starts very slowly.
        for name, weight in self.named_parameters():
            if "weight_ih" in name:
                nn.init.normal_(weight, std=2 / weight.shape[1] ** 0.5)
            elif name.endswith(("combine.weight", "output.weight")):
                nn.init.normal_(weight, std=1 / weight.shape[1] ** 0.5)
            elif name.endswith("output.bias"):
                weight.data = zipf(V)  # or the tanh before it saturates, just to learn the words' frequencies

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss per sentence, and its terms by name for the log."""
        B = len(batch.target)
        x = self.dropout(self.embed(batch.source.words))               # (B, J, E)
        y = self.dropout(self.embed(self.drop_words(batch.previous)))  # (B, I, E)

        mean, log_variance = self.posterior(x, batch)                  # Eq. 1: q(z | x)
        z = draw(mean, log_variance) if self.training else mean        # (B, Z)
        cross_entropies, state = self.chain_losses(x, y, z, batch)     # Eq. 2 and Eq. 3: one for each decoder
        kl = kl_divergence(mean, log_variance)                         # Eq. 1: (B, Z)
        loss = torch.stack(cross_entropies).mean() + self.lighten(kl) / B  # Eq. 4, where lighten(kl) is kl.sum()

        terms = {f"ce{i}": cross_entropy for i, cross_entropy in enumerate(cross_entropies, 1)}
        terms["kl"] = kl.sum() / B
        if self.settings.multisample:
            zs = [z, draw(mean, log_variance), draw(mean, log_variance)]
            terms["multisample"] = self.multisample_loss(y, zs, state, batch)
            loss = loss + terms["multisample"]                         # Eq. 5
        return loss, terms

    def posterior(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and log variance of z in training. The baseline VAE-REF also reads the reference."""
        sentences = [(x, batch.source.lengths)]
        if self.settings.posterior_reference:
            sentences.append((self.embed(batch.target), batch.lengths))
        return self.sampler(*sentences)

    def chain_losses(self, x: Tensor, y: Tensor, z: Tensor, batch: Batch) -> tuple[list[Tensor], State]:
        """Each decoder's cross-entropy per sentence, under teacher forcing, and the last decoder's first state."""
        B = len(batch.target)
        cross_entropies = []
        encoded = self.encode(batch.source, x)  # Eq. 2
        memories, state = encoded
        for i, reader in enumerate(self.readers):  # each decoder but the last drafts for the next
            features, _, _ = self.decoders[i](y, z, memories, state)
            if self.settings.draft == "teacher":
                draft, losses = self.teacher_draft(i, features, batch)
            else:
                draft, losses = self.honest_draft(i, features, batch, z, (memories, state))
            cross_entropies.append(losses.sum() / B)
            memories, state = self.hand_over(reader, draft, batch.source, encoded)  # Eq. 3

        last = self.decoders[-1]
        features, _, _ = last(y, z, memories, state)
        # `word_losses` stands for F.cross_entropy(output(features), target, reduction="none").
        losses = word_losses(last.output, batch.unpad(features), batch.unpad(batch.target))  # (N,)
        cross_entropies.append(losses.sum() / B)
        return cross_entropies, state

    def encode(self, source: Source, x: Tensor) -> Reading:
        """Eq. 2: decoder 1 attends to the sentence encoder's vectors. It starts from that encoder's last state."""
        h, state = read(self.encoder, x, source.lengths)  # (B, J, H)
        if not self.settings.attention:  # the baselines VAE-S and VAE-REF
            return [], state
        return [(h, source.words != PAD)], state

    def hand_over(self, reader: DraftReader, draft: Memory, source: Source, encoded: Reading) -> Reading:
        """Eq. 3: a later decoder attends to the draft before it. That and z are all it has, so it starts from zeros."""
        if self.settings.see_source:
            return self.hand_over_with_source(reader, draft, source, encoded)
        _, (hidden, cell) = encoded
        return [reader(*draft)], (torch.zeros_like(hidden), torch.zeros_like(cell))

    def teacher_draft(self, i: int, features: Tensor, batch: Batch) -> tuple[Memory, Tensor]:
        """The draft in training, with its words' losses: the softmax vectors of a decoder that is fed the reference.

        Vector t + 1 depends on reference word t, and the next decoder attends to all the vectors. So it can read the
        answer: this is the reference leak.
        """
        vectors, losses = [], []
        chunks = batch.unpad(features).split(CHUNK)  # a few hundred words at a time, to save memory
        for chunk, target in zip(chunks, batch.unpad(batch.target).split(CHUNK), strict=True):
            p = self.decoders[i].output(chunk).softmax(-1)  # (CHUNK, V)
            # The paper doesn't say whether gradients pass through the draft. If they do, this decoder learns to
            # signal the reference to the next one, and writes much worse itself.
            vectors.append(self.readers[i].project(p if self.settings.draft_gradient else p.detach()))
            p_target = p.gather(1, target[:, None])
            losses.append(-(p_target + 1e-30).log())
        m = batch.pad(torch.cat(vectors))  # (B, I, H)
        return (m, batch.target != PAD), torch.cat(losses)

    def multisample_loss(self, y: Tensor, zs: list[Tensor], state: State, batch: Batch) -> Tensor:
        """Eq. 5: how alike the last decoder's final cell states are, for three draws of z."""
        cells = []
        for z in zs:  # attention doesn't feed the LSTM, so the LSTM alone gives the state
            _, (_, cell) = read(self.decoders[-1].lstm, beside(y, z), batch.lengths, state)
            cells.append(cell[-1])  # (B, H) the top layer's
        return pairwise_similarity(torch.stack(cells))

    # Generating

    def latent(self, source: Source, x: Tensor, sample: bool, generator: torch.Generator | None = None) -> Tensor:
        """z, from the source alone: its mean, or a draw."""
        mean, log_variance = self.sampler((x, source.lengths))
        if self.settings.posterior_reference:  # there is no reference now, so VAE-REF takes z from the prior
            mean = torch.zeros_like(mean)
            log_variance = torch.zeros_like(log_variance)
        return draw(mean, log_variance, generator) if sample else mean

    def free_draft(self, i: int, z: Tensor, memories: list[Memory], state: State,
                   sample: bool = False) -> tuple[Memory, Draft]:
        """The draft when generating: the softmax vectors of a decoder that is fed its own best words."""
        decoder = self.decoders[i]
        word = torch.full((len(z),), BOS, device=z.device)
        vectors, words, alphas = [], [], []
        for _ in range(self.settings.max_length + 1):  # the end mark counts too
            ended = (word == EOS) | (word == PAD)
            if ended.all():
                break
            with torch.no_grad():
                features, alpha, state = decoder(self.embed(word[:, None]), z, memories, state)
                p = decoder.output(features[:, 0]).softmax(-1)  # (B, V)
                p[:, [PAD, BOS]] = 0
                word = draw_words(p) if sample else p.argmax(-1)  # `draw_words` stands for p.multinomial(1)
                word = word.masked_fill(ended, PAD)
            vectors.append(self.readers[i].project(p))
            words.append(word)
            alphas.append(alpha[:, 0])
        draft = torch.stack(words, 1)  # (B, T)
        return (torch.stack(vectors, 1), draft != PAD), (draft, torch.stack(alphas, 1))

    def start(self, source: Source, sample: bool = False,
              generator: torch.Generator | None = None) -> tuple[SearchState, list[Draft]]:
        """Let each decoder but the last write its draft. Returns the last one's first state, and the drafts."""
        x = self.embed(source.words)
        z = self.latent(source, x, sample, generator)
        encoded = self.encode(source, x)  # Eq. 2
        memories, state = encoded
        drafts = []
        for i, reader in enumerate(self.readers):
            memory, draft = self.free_draft(i, z, memories, state)
            memories, state = self.hand_over(reader, memory, source, encoded)  # Eq. 3
            drafts.append(draft)
        return flatten(z, memories, state), drafts

    def step(self, state: Sequence[Tensor], word: Tensor) -> tuple[Tensor, Tensor, SearchState]:
        """Given the word just written: the last decoder's log-probabilities, its attention, and the next state."""
        state = SearchState(*state)
        decoder = self.decoders[-1]
        memories = [(state.memory, state.is_word), (state.source, state.source_is_word)]
        memories = memories[:len(decoder.attentions)]
        hidden = state.hidden.transpose(0, 1).contiguous()  # the LSTM wants its layers first
        cell = state.cell.transpose(0, 1).contiguous()
        features, alpha, lstm_state = decoder(self.embed(word[:, None]), state.z, memories, (hidden, cell))
        log_p = decoder.output(features[:, 0]).log_softmax(-1)  # (B, V)
        return log_p, alpha[:, 0], flatten(state.z, memories, lstm_state)

    # ------------------------------------------------------------------------------------------------------------------
    # The paper ends here. The rest is ours, and off in its six variants: three cures for a z that collapses, ways to
    # train a later decoder without the leak, and the diagnostic that measures the leak.
    # ------------------------------------------------------------------------------------------------------------------

    steps: Tensor  # training steps so far, for KL annealing

    @property
    def s(self) -> Settings:
        return self.settings  # the name that released programs know

    def extend(self) -> None:
        self.register_buffer("steps", torch.zeros(()))
        if self.settings.share_decoders:
            for decoder in self.decoders[1:]:
                decoder.lstm = self.decoders[0].lstm
                decoder.output = self.decoders[0].output

    def drop_words(self, words: Tensor) -> Tensor:
        """Word dropout (Bowman et al. 2015): a decoder that can't rely on the previous word has more need of z."""
        if not (self.training and self.settings.word_dropout):
            return words
        dropped = torch.rand(words.shape, device=words.device) < self.settings.word_dropout
        return words.masked_fill(dropped & (words != BOS), UNK)

    def lighten(self, kl: Tensor) -> Tensor:
        """The KL's sum, made cheaper so that z can carry something."""
        total = kl.clamp(min=self.settings.free_bits).sum()  # free bits: below this, a dimension isn't pushed down
        if self.training and self.settings.kl_anneal:  # annealing: the KL's weight rises from 0 to 1
            self.steps.add_(1)
            weight = (self.steps / self.settings.kl_anneal).clamp(max=1)
            return weight * total
        return total

    def honest_draft(self, i: int, features: Tensor, batch: Batch, z: Tensor,
                     reading: Reading) -> tuple[Memory, Tensor]:
        """As `teacher_draft`, but the draft is written without the reference. Gradients reach only its projection."""
        losses = word_losses(self.decoders[i].output, batch.unpad(features), batch.unpad(batch.target))
        memories, state = reading
        sample = self.training and self.settings.draft == "sampled"
        draft, _ = self.free_draft(i, z, memories, state, sample)
        return draft, losses

    def hand_over_with_source(self, reader: DraftReader, draft: Memory, source: Source, encoded: Reading) -> Reading:
        """As `hand_over`, but the later decoder attends to the source too, and starts where decoder 1 did."""
        memories, state = encoded
        if self.settings.reread == "both":  # the source is read as one more draft
            memories = [reader(reader.projection(source.words), source.words != PAD)]
        return [reader(*draft), *memories], state

    def leaked_start(self, batch: Batch) -> SearchState:
        """A DIAGNOSTIC THAT READS THE REFERENCE: as `start`, but with the teacher-forced drafts of training."""
        x = self.embed(batch.source.words)
        y = self.embed(batch.previous)
        z = self.latent(batch.source, x, sample=False)
        encoded = self.encode(batch.source, x)
        memories, state = encoded
        for i, reader in enumerate(self.readers):
            features, _, _ = self.decoders[i](y, z, memories, state)
            memory, _ = self.teacher_draft(i, features, batch)
            memories, state = self.hand_over(reader, memory, batch.source, encoded)
        return flatten(z, memories, state)


def count_memories(settings: Settings, first: bool) -> int:
    """How many sequences a decoder attends to."""
    if not settings.attention:
        return 0
    if settings.see_source and not first:
        return 2
    return 1


def rereader(settings: Settings) -> nn.LSTM | None:
    if settings.reread == "none":
        return None
    return nn.LSTM(settings.hidden, settings.hidden, batch_first=True, bidirectional=True)


def reread(bilstm: nn.LSTM, m: Tensor, is_word: Tensor) -> Tensor:
    """Let each of a draft's vectors also tell of the words around it."""
    both_ways, _ = read(bilstm, m, is_word.sum(1))  # (B, T, 2H)
    forwards, backwards = both_ways.chunk(2, -1)
    return m + (forwards + backwards)
