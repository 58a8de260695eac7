"""Groups each key's flagged events into incidents, and says when each is really over.

A model takes a change that lasts as its new normal, and stops flagging it. So an incident does not
go by flags alone: it remembers the range that its features left, and waits for them to return.
"""
