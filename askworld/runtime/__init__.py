"""Driving episodes with the real clock and real resources.

The `Engine` steps every `LiveQuery`. Each poll that it launches is a `PendingPoll`, which the resource's
`ResourceClient` turns into calls, paid for from a `SpendAccount`.
"""
