"""Paper B: Aggarwal, Kumari, Bansal and Krishnamurthy 2018, "ReDecode Framework for Iterative Improvement in
Paraphrase Generation". This is its Figure 1:

    source -> sampling encoder -> mean, variance -> z ----+---------------------------+
       |                                                  v                           v
       +----> sentence encoder -> h_1 ... h_J -------> decoder 1 -> softmax ------> decoder 2 -> ...
                                              attention             vectors attention

The reference leak. In the paper's training decoder 1 is fed the reference, so its softmax vector at step t + 1 depends
on reference word t, and decoder 2 attends to all those vectors: it can read the answer. Here `start` drafts without a
reference. Only `leaked_start`, a labelled diagnostic, drafts with one.

Shapes: B sentences, J source words, I target words, T draft words, M = J or T, N real (unpadded) target words in a
batch, V vocabulary, E embedding size, H hidden size, Z size of z.
"""

from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data import BOS, EOS, PAD, UNK, Batch, Source, zipf
from fast import CHUNK, Dropout, draw_words, read, word_losses
from hyperparameters import Settings

State = tuple[Tensor, Tensor]   # an LSTM's hidden and cell states, each (layers, B, H)
Memory = tuple[Tensor, Tensor]  # vectors to attend to (B, M, H), and which of them are words (B, M)
Draft = tuple[Tensor, Tensor]   # a decoder's words (B, T), and its attention (B, T, M)


class SamplingEncoder(nn.Module):
    """One LSTM layer, then f1 and f2, which give the mean and the (log) variance of z."""

    def __init__(self, s: Settings) -> None:
        super().__init__()
        self.lstm = nn.LSTM(s.embedding, s.hidden, batch_first=True)
        self.f1, self.f2 = nn.Linear(s.hidden, s.latent), nn.Linear(s.hidden, s.latent)

    def forward(self, *sentences: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Read the source's vectors (with their lengths), and for VAE-REF the reference's after them."""
        state = None
        for x, lengths in sentences:
            _, state = read(self.lstm, x, lengths, state)
            v = state[0][0]            # (B, H)
        return self.f1(v), self.f2(v)  # (B, Z) each


def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    """z ~ N(mean, variance), written so that gradients reach both."""
    return mean + (log_variance / 2).exp() * torch.randn_like(mean)


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The second term of Eq. 1, KL(N(mean, variance) || N(0, 1)), for each dimension of z."""
    return (mean**2 + log_variance.exp() - log_variance - 1) / 2  # (B, Z)


class LuongAttention(nn.Module):
    """Scores s W m. Nothing here feeds back into the LSTM, so all steps attend at once."""

    def __init__(self, H: int) -> None:
        super().__init__()
        self.W = nn.Linear(H, H, bias=False)

    def forward(self, s: Tensor, m: Tensor, is_word: Tensor) -> tuple[Tensor, Tensor]:
        alpha = (self.W(s) @ m.mT).masked_fill(~is_word[:, None], -torch.inf).softmax(-1)  # (B, I, M)
        return alpha @ m, alpha                                                            # (B, I, H)


class Decoder(nn.Module):
    """A stacked LSTM that gets z at every step, attention, and a projection to the vocabulary."""

    def __init__(self, s: Settings, V: int, first: bool) -> None:
        super().__init__()
        H = s.hidden
        memories = s.attention + (s.see_source and not first)  # one in the paper: the source, or the draft before
        self.lstm = nn.LSTM(s.embedding + s.latent, H, s.layers, batch_first=True)
        self.attentions = nn.ModuleList(LuongAttention(H) for _ in range(memories))
        self.combine, self.dropout, self.output = nn.Linear((1 + memories) * H, H), Dropout(s.dropout), nn.Linear(H, V)

    def forward(self, y: Tensor, z: Tensor, memories: list[Memory], state: State) -> tuple[Tensor, Tensor, State]:
        """Features x, where p(word) = softmax(self.output(x)); the attention on the first memory; the LSTM's state."""
        s, state = self.lstm(beside(y, z), state)  # (B, I, H)
        looks = [attention(s, *memory) for attention, memory in zip(self.attentions, memories, strict=True)]
        x = torch.tanh(self.combine(self.dropout(torch.cat([s, *(context for context, _ in looks)], -1))))
        alpha = looks[0][1] if looks else s[..., :0]  # (B, I, M), where M is 0 without attention
        return x, alpha, state


def beside(y: Tensor, z: Tensor) -> Tensor:
    return torch.cat([y, z[:, None].expand(-1, y.shape[1], -1)], -1)  # (B, I, E + Z)


class DraftReader(nn.Module):
    """Turns the softmax vectors of one decoder into the memory of the next.

    The paper attends over them in V dimensions. Scores and contexts are linear in them, so projecting each vector once
    gives the same result. Row w of the projection acts as an embedding of word w, and starts like one.
    """

    def __init__(self, s: Settings, V: int) -> None:
        super().__init__()
        self.projection = nn.Embedding(V, s.hidden)
        self.bilstm = nn.LSTM(s.hidden, s.hidden, batch_first=True, bidirectional=True) if s.reread != "none" else None

    def project(self, p: Tensor) -> Tensor:
        return p @ self.projection.weight  # (..., V) to (..., H)

    def forward(self, m: Tensor, is_word: Tensor) -> Memory:
        if self.bilstm:  # not in the paper: with --reread, each word's vector also tells of the words around it
            m = m + read(self.bilstm, m, is_word.sum(1))[0].unflatten(-1, (2, -1)).sum(2)
        return m, is_word


class ReDecode(nn.Module):
    """All six variants of Table 2, by their settings. `forward` is the loss; `start` and `step` are for search.py."""

    steps: Tensor

    def __init__(self, s: Settings, V: int) -> None:
        super().__init__()
        self.s = s
        self.embed, self.dropout = nn.Embedding(V, s.embedding).requires_grad_(not s.glove), Dropout(s.dropout)
        nn.init.normal_(self.embed.weight, std=s.embedding_std)
        self.sampler = SamplingEncoder(s)
        self.encoder = nn.LSTM(s.embedding, s.hidden, s.layers, batch_first=True)  # the sentence encoder
        self.decoders = [Decoder(s, V, first=i == 0) for i in range(s.decoders)]
        for decoder in self.decoders[1:] if s.share_decoders else []:  # not in the paper
            decoder.lstm, decoder.output = self.decoders[0].lstm, self.decoders[0].output
        self.readers = [DraftReader(s, V) for _ in range(s.decoders - 1)]
        self.chain = nn.ModuleList([*self.decoders, *self.readers])  # so that torch finds their weights
        self.register_buffer("steps", torch.zeros(()))               # training steps so far, for KL annealing
        # The paper gives no initialisation, and torch's starts very slowly.
        for name, weight in self.named_parameters():
            if "weight_ih" in name:
                nn.init.normal_(weight, std=2 / weight.shape[1] ** 0.5)
            elif name.endswith(("combine.weight", "output.weight")):
                nn.init.normal_(weight, std=1 / weight.shape[1] ** 0.5)
            elif name.endswith("output.bias"):
                weight.data = zipf(V)  # or the tanh before it saturates, just to learn the words' frequencies

    def encode(self, source: Source, x: Tensor) -> tuple[list[Memory], State]:
        """What decoder 1 attends to (Eq. 2), and its first state."""
        h, state = read(self.encoder, x, source.lengths)
        return [(h, source.words != PAD)] if self.s.attention else [], state

    def hand_over(self, reader: DraftReader, draft: Memory, source: Source, encoded: tuple[list[Memory], State]
                  ) -> tuple[list[Memory], State]:
        """What a later decoder attends to (Eq. 3), and its first state. In the paper it has only the draft and z."""
        memories, (h, c) = encoded
        if not self.s.see_source:
            return [reader(*draft)], (torch.zeros_like(h), torch.zeros_like(c))
        if self.s.reread == "both":  # the source is read as one more draft
            memories = [reader(reader.projection(source.words), source.words != PAD)]
        return [reader(*draft), *memories], (h, c)

    # Training

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss per sentence, and its parts for the log."""
        s, source, B = self.s, batch.source, len(batch.target)
        x = self.dropout(self.embed(source.words))                     # (B, J, E)
        y = self.dropout(self.embed(self.drop_words(batch.previous)))  # (B, I, E)
        reference = [(self.embed(batch.target), batch.lengths)] if s.posterior_reference else []
        mean, log_variance = self.sampler((x, source.lengths), *reference)
        z = draw(mean, log_variance) if self.training else mean        # (B, Z)

        parts = {}
        memories, state = encoded = self.encode(source, x)
        for i, decoder in enumerate(self.decoders):
            features, _, _ = decoder(y, z, memories, state)            # (B, I, H) always by teacher forcing
            is_last = i == s.decoders - 1
            if s.draft == "teacher" and not is_last:                   # one softmax gives both the draft and the loss
                draft, losses = self.teacher_draft(i, features, batch)
            else:
                losses = word_losses(decoder.output, batch.unpad(features), batch.unpad(batch.target))
            parts[f"ce{i + 1}"] = losses.sum() / B
            if not is_last:
                if s.draft != "teacher":
                    draft, _ = self.free_draft(i, z, memories, state, sample=self.training and s.draft == "sampled")
                memories, state = self.hand_over(self.readers[i], draft, source, encoded)

        kl = kl_divergence(mean, log_variance)                         # (B, Z)
        weight = (self.steps.add_(1) / s.kl_anneal).clamp(max=1) if self.training and s.kl_anneal else 1
        loss = torch.stack([*parts.values()]).mean() + weight * kl.clamp(min=s.free_bits).sum() / B  # Eq. 4
        parts["kl"] = kl.sum() / B
        if s.multisample:
            # Attention doesn't feed the LSTM, so the last decoder's LSTM alone gives the final cell state for each z.
            zs = z, draw(mean, log_variance), draw(mean, log_variance)
            last_states = [read(self.decoders[-1].lstm, beside(y, z), batch.lengths, state)[1] for z in zs]
            cosines = [F.cosine_similarity(a[-1], b[-1]) for (_, a), (_, b) in combinations(last_states, 2)]
            parts["multisample"] = torch.stack(cosines).sum() / B      # Eq. 5
            loss = loss + parts["multisample"]
        return loss, parts

    def drop_words(self, words: Tensor) -> Tensor:
        """Word dropout (Bowman et al. 2015): a decoder that can't rely on the previous word has more need of z."""
        if not (self.training and self.s.word_dropout):
            return words
        dropped = torch.rand(words.shape, device=words.device) < self.s.word_dropout
        return words.masked_fill(dropped & (words != BOS), UNK)

    def teacher_draft(self, i: int, features: Tensor, batch: Batch) -> tuple[Memory, Tensor]:
        """The paper's draft in training, with its words' losses: the softmax vectors of a decoder fed the reference."""
        vectors, losses = [], []
        for x, target in zip(batch.unpad(features).split(CHUNK), batch.unpad(batch.target).split(CHUNK), strict=True):
            p = self.decoders[i].output(x).softmax(-1)  # (CHUNK, V)
            # The paper doesn't say whether gradients pass here. If they do, this decoder learns to signal the reference
            # to the next one, and writes much worse itself.
            vectors.append(self.readers[i].project(p if self.s.draft_gradient else p.detach()))
            losses.append(-(p.gather(1, target[:, None]) + 1e-30).log())
        m = torch.zeros_like(features).flatten(0, 1).index_copy(0, batch.places, torch.cat(vectors)).view_as(features)
        return (m, batch.target != PAD), torch.cat(losses)

    def free_draft(self, i: int, z: Tensor, memories: list[Memory], state: State,
                   sample: bool = False) -> tuple[Memory, Draft]:
        """The softmax vectors of a decoder that is fed its own words. Gradients reach only their projection."""
        word = torch.full((len(z),), BOS, device=z.device)
        steps = []
        for _ in range(self.s.max_length + 1):
            ended = (word == EOS) | (word == PAD)
            if ended.all():
                break
            with torch.no_grad():
                x, alpha, state = self.decoders[i](self.embed(word[:, None]), z, memories, state)
                p = self.decoders[i].output(x[:, 0]).softmax(-1)  # (B, V)
                p[:, [PAD, BOS]] = 0
                word = (draw_words(p) if sample else p.argmax(-1)).masked_fill(ended, PAD)
            steps.append((self.readers[i].project(p), word, alpha[:, 0]))
        m, words, alphas = (torch.stack(column, 1) for column in zip(*steps, strict=True))
        return (m, words != PAD), (words, alphas)

    # Generating

    def latent(self, source: Source, x: Tensor, sample: bool) -> Tensor:
        mean, log_variance = self.sampler((x, source.lengths))
        if self.s.posterior_reference:  # there is no reference now, so VAE-REF takes z from the prior
            mean, log_variance = torch.zeros_like(mean), torch.zeros_like(mean)
        return draw(mean, log_variance) if sample else mean

    def start(self, source: Source, sample: bool = False) -> tuple[list[Tensor], list[Draft]]:
        """Let each decoder but the last write its draft. Returns the last one's first state, and the drafts."""
        x = self.embed(source.words)
        z, drafts = self.latent(source, x, sample), []
        memories, state = encoded = self.encode(source, x)
        for i, reader in enumerate(self.readers):
            memory, draft = self.free_draft(i, z, memories, state)
            memories, state = self.hand_over(reader, memory, source, encoded)
            drafts.append(draft)
        return flatten(z, memories, state), drafts

    def step(self, state: list[Tensor], word: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The last decoder's next log-probabilities, its attention, and the next state."""
        z, h, c, *rest = state
        memories, decoder = list(zip(rest[0::2], rest[1::2], strict=True)), self.decoders[-1]
        lstm_state = h.transpose(0, 1).contiguous(), c.transpose(0, 1).contiguous()
        x, alpha, lstm_state = decoder(self.embed(word[:, None]), z, memories, lstm_state)
        return decoder.output(x[:, 0]).log_softmax(-1), alpha[:, 0], flatten(z, memories, lstm_state)

    def leaked_start(self, batch: Batch) -> list[Tensor]:
        """A DIAGNOSTIC THAT READS THE REFERENCE: as `start`, but with the teacher-forced drafts of training."""
        x, y = self.embed(batch.source.words), self.embed(batch.previous)
        z = self.latent(batch.source, x, sample=False)
        memories, state = encoded = self.encode(batch.source, x)
        for i, reader in enumerate(self.readers):
            memory, _ = self.teacher_draft(i, self.decoders[i](y, z, memories, state)[0], batch)
            memories, state = self.hand_over(reader, memory, batch.source, encoded)
        return flatten(z, memories, state)


def flatten(z: Tensor, memories: list[Memory], state: State) -> list[Tensor]:
    """The search wants a list of tensors with one row for each sentence."""
    return [z, *(part.transpose(0, 1) for part in state), *(part for memory in memories for part in memory)]
