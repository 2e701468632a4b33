"""The decoder of `gcn-luong`: one like paper B's, in the slot of paper A's. Shapes are gcn.py's.

Paper A's GRU reads the attention's context, so it has to go word by word. This LSTM reads only the words, so in
training all steps are one call, and they all attend at once. That is quicker, and it also learns in fewer steps.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from data import PAD
from gcn import Config, Memory

SHARPNESS = 3  # of the scores, beside the usual q . k / sqrt(H)


class LuongState(NamedTuple):
    hidden: Tensor  # (B, layers, H)
    cell: Tensor    # (B, layers, H)
    keys: Tensor    # (B, J, H)


class LuongDecoder(nn.Module):
    def __init__(self, config: Config, embed: nn.Embedding) -> None:
        super().__init__()
        E = config.embedding
        H = config.hidden
        D = 2 * H
        self.size = H + D + E
        self.embed = embed
        self.dropout = nn.Dropout(config.dropout)
        self.bridge = nn.Linear(D, H)
        self.lstm = nn.LSTM(E, H, config.layers, batch_first=True, dropout=config.dropout if config.layers > 1 else 0)
        self.query = nn.Linear(H, H, bias=False)
        self.key = nn.Linear(D, H, bias=False)

    def start(self, h: Tensor, last: Tensor) -> LuongState:
        hidden = torch.tanh(self.bridge(last)).transpose(0, 1)
        return LuongState(hidden, torch.zeros_like(hidden), self.key(h))

    def forward(self, previous: Tensor, state: LuongState, memory: Memory) -> tuple[Tensor, Tensor, LuongState]:
        y = self.dropout(self.embed(previous))  # (B, I, E)
        layers_first = state.hidden.transpose(0, 1).contiguous(), state.cell.transpose(0, 1).contiguous()
        s, (hidden, cell) = self.lstm(y, layers_first)  # (B, I, H)

        H = s.shape[2]
        scores = SHARPNESS * (self.query(s) @ state.keys.mT) / H**0.5            # (B, I, J)
        scores = scores.masked_fill((memory.words == PAD)[:, None], -torch.inf)  # padding gets no attention
        alpha = scores.softmax(-1)
        c = alpha @ memory.h                                                     # (B, I, D)

        features = torch.cat([self.dropout(torch.cat([s, c], -1)), y], -1)
        return features, alpha, LuongState(hidden.transpose(0, 1), cell.transpose(0, 1), state.keys)
