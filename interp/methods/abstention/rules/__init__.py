"""A judge made of rules, for English.

`verdicts` is the way in, and `spans` finds the words by which a response is correct. `questions` and `choices` read
what is asked. `offers` tells whether a clause gives that kind of thing, `roles` whether it states or refuses, and
`declining` weighs the clauses. `claims` finds what a response commits to, and `matching` and `wording` compare that
with the true answer. `prose`, `numbers` and `phrases` hold what they all know of English. Text is called *plain* once
it has been through `prose.plain`.
"""

from interp.methods.abstention.rules.spans import answer_span

__all__ = ["answer_span"]
