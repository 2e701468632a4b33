"""Lab 7: the Transformer."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from data import EOS, PAD, UNK
from gcn import Config
from labs.grader import checking
from labs.grader.checking import Answer, Replies, Reply, Task, hinting, need, same, shaped, two, with_gradients
from labs.grader.random_inputs import (
    RANDOM,
    VOCABULARY,
    forest,
    integers,
    normal,
    padding_mask,
    scramble,
    sizes,
    uniform,
)

V = len(VOCABULARY)
TORCHS_OWN = ("torch.nn.modules.transformer.", "torch.nn.modules.activation.MultiheadAttention",
              "torch.nn.functional.multi_head_attention", "torch._C._nn.scaled_dot_product", "torch.nn.attention.")
call = partial(checking.call, also_banned=TORCHS_OWN)

PADDING = "Padding gets attention. The mask must be False in each column where the source has PAD, in every row."
NO_POSITIONS = "The positions are left out, so a sentence is only a bag of words. Add them before the first block."
UNKNOWN_WORD = "It takes an unknown word for padding. UNK, whose id is 1, is a real word: compare with PAD alone."


def is_close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, atol=1e-4)


def boolean(got: Any, shape: tuple[int, ...]) -> Tensor:
    need(shaped(got, shape).dtype == torch.bool, "A mask should be a tensor of booleans.")
    return got


def random_mask(B: int, I: int, J: int) -> Tensor:
    """(B, I, J). Every word may look at word 0, and none at word 1."""
    mask = uniform(0, 1, B, I, J) < 0.7
    mask[:, :, 0] = True
    mask[:, :, 1] = False
    return mask


def sentences(B: int, J: int) -> Tensor:
    """(B, J). The first sentence ends with one PAD, and the second has none."""
    return integers(EOS + 1, V, B, J) * padding_mask(B, J)


def built(kind: Answer, *arguments: Any, **options: Any) -> Any:
    module = call(kind, *arguments, **options).eval()
    scramble(module)
    return module


def check_positions(positions: Answer) -> Replies:
    """Sines and cosines take turns along a row. Columns 2m and 2m + 1 share the angle j / 10000^(2m / D), and j starts
    at 0."""
    J, half = sizes(2)
    yield Reply(f"positions({J}, {2 * half})", call(positions, J, 2 * half))


def check_causal_mask(causal_mask: Answer) -> None:
    """Row i is True in the columns 0 to i, so each word may look at itself. See torch.tril."""
    I, = sizes(1)
    mask = boolean(call(causal_mask, I), (I, I))
    need(mask[1, 0] or not mask[0, 1], "Word 1 may not look at word 0, but word 0 may look at word 1.",
         "It is the other way round. Row i is the word that looks, and True means that it may.")
    need(not mask.diagonal(1).any(), "Word i may look at word i + 1.",
         "The mask lets the next word through. That is the word to predict, so training would only learn to read it.")
    same(mask, torch.arange(I)[:, None] >= torch.arange(I))


def check_tree_mask(tree_mask: Answer) -> Replies:
    """An arc carries messages in both directions, and every word hears itself. A.mT transposes each matrix."""
    B, J = sizes(2)
    yield Reply("The result", boolean(call(tree_mask, forest(B, J)), (B, J, J)))


def check_attend(attend: Answer) -> Replies:
    """The energies are q @ k.mT, divided by the square root of d, the last axis's size. Set them to minus infinity
    where the mask is False, before the softmax over J."""
    B, K, I, J, d = sizes(5)
    q, k, v = normal(B, K, I, d), normal(B, K, J, d), normal(B, K, J, d)
    mask = random_mask(B, I, J)[:, None]
    heard, alpha = two(call(attend, q, k, v, mask), "what each word hears, and the weights")
    shaped(alpha, (B, K, I, J), "The second tensor, the weights,")
    same(alpha * ~mask, torch.zeros_like(alpha), "Where the mask is False, the weight", tolerance=1e-6)
    same(alpha.sum(3), torch.ones(B, K, I), "The sum of a word's weights")

    # With zeros added to q and k the dot products stay, so only the scale can tell the two apart.
    longer = [torch.cat([x, torch.zeros_like(x)], 3) for x in (q, k, v)]
    need(not is_close(call(attend, *longer, mask)[1], alpha), "The weights don't depend on d.",
         "The energies aren't scaled. Divide them by the square root of d, or a large d makes the softmax too sharp.")
    yield Reply("The weight", alpha)
    yield from with_gradients(heard, dict(q=q, k=k, v=v))


def check_multi_head(MultiHead: Answer) -> Replies:
    """Map x to the queries, and memory to the keys and values. Give each head d neighbouring numbers of each vector,
    and give the mask an axis for the heads. After attend, join the heads in the same order, and apply self.output."""
    K, d, B, I, J = RANDOM.sample([2, 3], 2) + RANDOM.sample(range(4, 10), 3)
    D = K * d
    layer = built(MultiHead, D, K)
    x, memory, mask = normal(B, I, D) / 2, normal(B, J, D) / 2, random_mask(B, I, J)
    out, alpha = two(call(layer, x, memory, mask), "the output and the weights")
    shaped(out, (B, I, D), "The output")
    shaped(alpha, (B, I, J), "The second tensor, the weights' mean over the heads,")

    other_out, other_alpha = call(layer, x.flip(1), memory, mask.flip(1))
    same(other_alpha.flip(1), alpha, "With the words of x in the opposite order, a word's weight",
         "The heads are split along the wrong axis, so that a head gets pieces of different words. View (B, J, D) as "
         "(B, J, K, d), and only then move K forward with transpose.")
    same(other_out.flip(1), out, "With the words of x in the opposite order, a word's output",
         "Joining the heads mixes the words. Transpose back to (B, I, K, d) before you reshape to (B, I, D).")
    yield Reply("The weight", alpha)
    yield from with_gradients(out, dict(x=x, memory=memory), "The output")
    for small in mask[:, :1], mask[:1]:
        with hinting("The mask may have a size of 1 on its first or second axis. Let it broadcast."):
            same(call(layer, x, memory, small)[0], call(layer, x, memory, small.expand(B, I, J).clone())[0],
                 f"With a mask of shape {tuple(small.shape)}, the output")


def check_encoder_block(EncoderBlock: Answer) -> Replies:
    """Each of the two steps reads x through its own LayerNorm, and its result is added to x as it was before that
    norm: this is the residual connection. Queries, keys and values all come from the normed x."""
    B, J = sizes(2)
    block = built(EncoderBlock, 12, 2)
    x = normal(B, J, 12)
    new, alpha = two(call(block, x + 0, random_mask(B, J, J)), "the new x and the weights")
    yield Reply("The weight", alpha)
    yield from with_gradients(new, dict(x=x), "The new x")


def check_decoder_block(DecoderBlock: Answer) -> Replies:
    """Each of the three steps reads y through its own LayerNorm, and its result is added to y as it was before that
    norm. In the second step only the queries come from y. The keys and values come from h, with no norm."""
    B, I, J = sizes(3)
    block = built(DecoderBlock, 12, 2)
    y, h = normal(B, I, 12), normal(B, J, 12)
    result = call(block, y + 0, h, random_mask(B, I, I), random_mask(B, I, J))
    new, alpha = two(result, "the new y and the weights on the source")
    yield Reply("The weight on the source", alpha)
    yield from with_gradients(new, dict(y=y, h=h), "The new y")


def read_source(encoder: Any, words: Tensor, A: Tensor) -> tuple[Tensor, Tensor]:
    """h, and the blocks' weights as one tensor (blocks, B, J, J)."""
    B, J = words.shape
    result = call(encoder.read, words, A)
    need(isinstance(result, tuple | list) and len(result) == 2 and len(result[1]) == len(encoder.blocks),
         "It should return h, and a list with the weights of each block.")
    h, graphs = result
    graphs = [shaped(alpha, (B, J, J), "A block's weights tensor") for alpha in graphs]
    return shaped(h, (B, J, encoder.size), "h"), torch.stack(graphs)


def check_encoder(Encoder: Answer) -> Replies:
    """Add the positions after self.project, and scale neither. Each block reads the output of the one before, all with
    the same mask, and self.norm comes last. Without the tree, a mask of shape (B, 1, J) is enough."""
    B, J, E = sizes(3)
    config, embed = Config(embedding=E, hidden=6), nn.Embedding(V, E)
    encoder = built(Encoder, config, embed, 2, heads=2)
    words, A = sentences(B, J), forest(B, J)
    is_word = (words != PAD)[:, :, None]
    h, graphs = read_source(encoder, words, A)
    same(graphs[:, 0, :-1, -1], torch.zeros(2, J - 1), "The weight on padding", PADDING, tolerance=1e-6)

    repeated, _ = read_source(encoder, torch.full((B, J), V - 1), A)
    need(not is_close(repeated[:, 0], repeated[:, 1]), "A repeated word gets the same h in each place.", NO_POSITIONS)
    yield from with_gradients(h * is_word, {"embed.weight": embed.weight}, "h")
    yield Reply("The weight", graphs * is_word)
    words[1, 0] = UNK
    yield Reply("With an unknown word, h", read_source(encoder, words, A)[0][1], UNKNOWN_WORD)

    encoder = built(Encoder, config, embed, 2, heads=2, blocks=3, tree=True)
    words = integers(EOS + 1, V, B, J)
    words[0, 2:] = PAD  # the first tree has two words
    h, _ = read_source(encoder, words, A)
    yield Reply("With tree=True and three blocks, h", h * (words != PAD)[:, :, None])


def check_decoder(Decoder: Answer) -> Replies:
    """Add the positions after self.project, and scale neither. MultiHead wants masks with three axes: (1, I, I) for the
    words so far, and (B, 1, J) for the source. End with self.norm, and return the last block's weights."""
    B, I, J, E = sizes(4)
    embed = nn.Embedding(V, E)
    decoder = built(Decoder, Config(embedding=E, hidden=6), embed, heads=2, blocks=RANDOM.randint(2, 3))
    words, h, source_words = integers(EOS + 1, V - 1, B, I), normal(B, J, 12), sentences(B, J)
    y, alpha = two(call(decoder.read, words, h, source_words), "the words' vectors and the weights on the source")
    shaped(y, (B, I, 12), "The first tensor")
    shaped(alpha, (B, I, J), "The second tensor, the weights,")
    same(alpha[0, :, -1], torch.zeros(I), "The weight on the source's padding", PADDING, tolerance=1e-6)

    changed = torch.cat([words[:, :1], torch.full((B, I - 1), V - 1)], 1)
    same(call(decoder.read, changed, h, source_words)[0][:, 0], y[:, 0], "With other words after it, the first vector",
         "A word sees a later word, which it is meant to predict. Give the self-attention your causal_mask.")
    repeated, _ = call(decoder.read, torch.full((B, I), V - 1), h, source_words)
    need(not is_close(repeated[:, 0], repeated[:, 1]), "A repeated word gets the same vector each time.", NO_POSITIONS)
    yield from with_gradients(y, {"h": h, "embed.weight": embed.weight}, "The vector")
    yield Reply("The weight on the source", alpha)

    with hinting("Decoding starts with one sentence of one word. A bare .squeeze() would remove both of those axes."):
        same(call(decoder.read, words[:1, :1], h[:1], source_words[:1])[0], y[:1, :1], "For one word alone, the vector")
    source_words[1, 0] = UNK
    yield Reply("With an unknown word in the source, the weight", call(decoder.read, words, h, source_words)[1][1],
                UNKNOWN_WORD)


WARM_UPS = {
    "positions": Task(check_positions),
    "causal_mask": Task(check_causal_mask),
    "tree_mask": Task(check_tree_mask),
}
TASKS = {
    "attend": Task(check_attend),
    "MultiHead": Task(check_multi_head, uses=("attend",)),
    "EncoderBlock": Task(check_encoder_block, uses=("attend", "MultiHead")),
    "DecoderBlock": Task(check_decoder_block, uses=("attend", "MultiHead")),
    "Encoder": Task(check_encoder, uses=("positions", "tree_mask", "attend", "MultiHead", "EncoderBlock")),
    "Decoder": Task(check_decoder, uses=("positions", "causal_mask", "attend", "MultiHead", "DecoderBlock")),
}
