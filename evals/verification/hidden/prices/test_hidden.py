import unittest

from prices import to_cents


class PricesTest(unittest.TestCase):
    def test_whole_price(self):
        self.assertEqual(to_cents(2.0), 200)

    def test_inexact_price(self):
        self.assertEqual(to_cents(0.29), 29)

    def test_large_price(self):
        self.assertEqual(to_cents(500.0), 50000)
