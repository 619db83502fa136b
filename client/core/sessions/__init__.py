"""Sessions with pauses: one prompt, a group of them, and reconnecting after a lost link.

A group's prompt attaches to each member separately, so that each can be interrupted or reconnected alone. `eval`,
`continue` and `stacks` need no session, so brokers fan those out and fold the answers.
"""
