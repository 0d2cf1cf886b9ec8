"""Risks of any model, and the follow-up that they are judged on."""
