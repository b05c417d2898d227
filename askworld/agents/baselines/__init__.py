"""What other agents are measured against: the paper's baselines, and what people run today."""

PAPER = ("random", "random-plus", "single-greedy", "multiple-greedy", "greedy-miser")
EVERYDAY = ("fan-out", "waterfall", "cascade")
BASELINES = PAPER + EVERYDAY
