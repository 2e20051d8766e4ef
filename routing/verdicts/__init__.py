"""Asking a model whether an answer satisfies, for the judge and for the verifier of a cascade."""
