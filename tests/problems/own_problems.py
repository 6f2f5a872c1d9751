"""Problems as a user would write them."""

from dataclasses import dataclass

import gpuclf


@dataclass(frozen=True)
class Words(gpuclf.Problem):
    copies: int = 1
    rates: tuple[float, ...] = (0.3, 0.7)
    class_names = ("ham", "spam")

    def generate(self, random):
        spam = random.uniform() < 0.5
        rate = self.rates[0] + (self.rates[1] - self.rates[0]) * spam
        return [random.uniform() < rate for _ in range(5)] * self.copies, spam

    def chances(self, x):
        present = sum(x[:5])
        return [rate**present * (1 - rate) ** (5 - present) for rate in self.rates]
