"""Every sentence of a reason, read back and checked by loops over a set of facts."""

import re

import numpy as np

from reed_jax import Vocabulary
from reed_jax.curate.evidence.gathering import FoldedGraph
from reed_jax.curate.evidence.reasons import Reasoner

N = 48
NAMES = Vocabulary(tuple(map(str, range(N))), tuple(map(str, range(5))))
LINK = r"\(([^()]*)\)"


def graph():
    """People with a city, its land and a spouse; some noise, and some loops."""
    rng, facts = np.random.default_rng(0), {(40 + c, 3, 46 + c % 2) for c in range(4)}
    for p in range(38):
        city = p // 2 % 4
        facts |= {(p, 0, 40 + city), (p, 1, 46 + city % 2), (p, 2, p ^ 1)}
    noise = {tuple(x) for x in rng.integers([46, 5, 46], size=(12, 3)).tolist()}
    return facts | noise | {(p, 4, p) for p in (0, 2, 8, 39)}


def bindings(link, facts):
    """The values of the link's variables, for each fact that it matches."""
    terms = link.split(", ")
    matching = (
        f
        for f in facts
        if all(not x.isdigit() or int(x) == y for x, y in zip(terms, f, strict=True))
    )
    return [dict(zip(terms, fact, strict=True)) for fact in matching]


def path_rule(triple, facts, first, second, conclusion, support, total):
    cases = (
        [(x["X"], x["Y"]) for x in bindings(first, facts)]
        if second is None
        else [
            (x["X"], y["Y"])
            for x in bindings(first, facts)
            for y in bindings(second, facts)
            if x["Z"] == y["Z"] and (x["X"], first.replace("X", "Y")) != (y["Y"], second)
        ]
    )
    cases = [case for case in cases if case != triple[::2]]
    assert conclusion == f"X, {triple[1]}, Y"
    assert int(support) == sum((x, triple[1], y) in facts for x, y in cases)
    assert int(total) == len(cases)


def trait_rule(triple, facts, total, own, some, support, claim, share):
    entity = triple[0] if claim.startswith("X") else triple[2]
    having, users, holders = ({x["X"] for x in bindings(k, facts)} for k in (own, some, claim))
    assert entity in having
    users, holders = users - {entity}, holders - {entity}
    assert (int(total), int(support)) == (len(having & users), len(having & holders))
    assert share == f"{100 * len(holders) / len(users):.3g}"


def ends(triple, facts, end):
    """That end of the triple, and of the relation's other facts."""
    column = 0 if end == "head" else 2
    return triple[column], [f[column] for f in facts - {triple} if f[1] == triple[1]]


def common(triple, facts, end, uses, total):
    own, others = ends(triple, facts, end)
    assert (int(uses), int(total)) == (others.count(own), len(others))


def taken(triple, facts, end, singles, users):
    own, others = ends(triple, facts, end)
    assert own in others
    assert (int(singles), int(users)) == (
        sum(others.count(x) == 1 for x in others),
        len(set(others)),
    )


def first(triple, facts, end, repeated, total):
    own, others = ends(triple, facts, end)
    assert own not in others
    assert (int(repeated), int(total)) == (sum(others.count(x) > 1 for x in others), len(others))


def alone(triple, facts, end):
    assert not any(ends(triple, facts, end)[0] in f[::2] for f in facts - {triple})


def no_reverse(triple, facts, count, total):
    others = [f for f in facts - {triple} if f[1] == triple[1]]
    assert triple[::-1] not in facts
    assert (int(count), int(total)) == (sum(f[::-1] in facts for f in others), len(others))


def no_path(triple, facts, count, total):
    def is_joined(h, _, t):
        near = [{x for f in facts if e in f[::2] for x in f[::2]} - {h, t} for e in (h, t)]
        return h != t and bool(near[0] & near[1])

    others = [f for f in facts - {triple} if f[1] == triple[1]]
    assert not is_joined(*triple)
    assert (int(count), int(total)) == (sum(is_joined(*f) for f in others), len(others))


CHECKS = {
    rf"Where the graph has {LINK}(?: and {LINK})?, it has {LINK} in (\d+) of (\d+) ": path_rule,
    rf"Of (\d+) others with {LINK} and some {LINK}, (\d+) ha\w+ {LINK}.* (\S+)%": trait_rule,
    r"is the (\w+) of (\d+) of the (\d+) other": common,
    r"is already the (\w+) of \d+, and (\d+) of its (\d+)": taken,
    r"is the (\w+) of no other \d+ fact, while (\d+) of (\d+)": first,
    r"no other fact about the (\w+)": alone,
    r"Unlike (\d+) of the (\d+) .* its reverse is not": no_reverse,
    r"Unlike (\d+) of the (\d+) .* no entity is a neighbour": no_path,
}


def test_each_sentence_is_true_of_the_whole_graph():
    facts = graph()
    candidates = np.random.default_rng(1).integers([N, 5, N], size=(40, 3)).tolist()
    asked = [*sorted(facts), *map(tuple, candidates), (0, 1, 47), (4, 2, 4)]
    reasoner, used = Reasoner(FoldedGraph(np.array(sorted(facts)), N, 5).whole, NAMES), set()
    for triple, reasons in zip(asked, reasoner.reasons(np.array(asked)), strict=True):
        for reason in reasons:
            assert set(reason.facts) <= facts - {triple}
            (pattern,) = (each for each in CHECKS if re.search(each, reason.text))
            CHECKS[pattern](triple, facts, *re.search(pattern, reason.text).groups())
            used.add(pattern)
    assert used == set(CHECKS)
