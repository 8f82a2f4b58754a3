import unittest

from names import strip_suffix


class NamesTest(unittest.TestCase):
    def test_notes(self):
        self.assertEqual(strip_suffix("notes.txt"), "notes")

    def test_name_ending_in_t(self):
        self.assertEqual(strip_suffix("report.txt"), "report")

    def test_inner_dot(self):
        self.assertEqual(strip_suffix("a.b.txt"), "a.b")
