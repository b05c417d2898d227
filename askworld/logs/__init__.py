"""Learning from logs whose gaps are not random, such as a waterfall's. A gap is never evidence."""
