"""The one evaluator, contextual scores, intervals and tests."""
