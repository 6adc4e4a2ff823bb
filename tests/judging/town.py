"""A graph with known rules: nationality follows the city's country, and marriage is mutual."""

import numpy as np

QUICK = {"dim": 8, "epochs": 4, "patience": 0}


def town_facts(people=400, seed=0):
    rng = np.random.default_rng(seed)
    facts = [(f"city{c}", "in", f"land{c % 4}") for c in range(12)]
    for p in range(0, people, 2):
        city, couple = rng.integers(12), (f"p{p}", f"p{p + 1}")
        facts += [(couple[0], "spouse", couple[1]), (couple[1], "spouse", couple[0])]
        for person in couple:
            facts += [(person, "lives", f"city{city}"), (person, "citizen", f"land{city % 4}")]
    return facts


def other_land(triple, by=1):
    head, relation, land = triple
    return head, relation, f"land{(int(land[-1]) + by) % 4}"


def town_rows(held=120):
    """Training facts, and true and false nationalities for validation and for testing."""
    facts = town_facts()
    hidden = [fact for fact in facts if fact[1] == "citizen"][::2][:held]
    rows = [(*fact, True, "train") for fact in facts if fact not in hidden]
    for i, fact in enumerate(hidden):
        split = ("valid", "test")[i % 2]
        rows += [(*fact, True, split), (*other_land(fact, 1 + i % 3), False, split)]
    return [("head", "relation", "tail", "label", "split"), *rows]
