import unittest

from pages import count_pages


class PagesTest(unittest.TestCase):
    def test_full_pages(self):
        self.assertEqual(count_pages(20, 10), 2)

    def test_partial_page(self):
        self.assertEqual(count_pages(21, 10), 3)

    def test_short_listing(self):
        self.assertEqual(count_pages(1, 10), 1)
