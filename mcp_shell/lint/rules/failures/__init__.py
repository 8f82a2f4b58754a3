"""Rules for suppressed failures and for the causes of failures."""
