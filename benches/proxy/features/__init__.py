"""Times every feature at two sizes and on both stores.

`table` and `growth` print the results. `interfaces`, `conversations`, `feedback`, `decisions` and
`commands` define what is timed, and the other modules run and time it.
"""
