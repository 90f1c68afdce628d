import unittest

from job import job
from wasmill.testing import run


class WordCount(unittest.TestCase):
    def test_counts_each_word(self):
        outcome = run(job, "to be or\nnot to be\n")
        self.assertEqual(outcome.records, [("be", 2), ("not", 1), ("or", 1), ("to", 2)])
