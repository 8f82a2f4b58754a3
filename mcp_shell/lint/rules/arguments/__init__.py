"""Rules for options and operands that a program interprets differently than intended."""
