"""The evidence about triples in plain words, with the facts that it rests on.

A reader can check these sentences, so they count the whole graph. A triple that the graph holds
is taken out of the counts that would vouch for it.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reed_jax.curate.evidence.gathering import MinedGraph
from reed_jax.curate.evidence.paths import MOST_EDGES, Matches
from reed_jax.curate.evidence.traits import Rules
from reed_jax.records import Vocabulary, among

Fact = tuple[int, int, int]
_LEAST_SUPPORT = 2  # cases, for a rule to be worth stating
_LEAST_CASES = 5  # for an absence to be worth stating
_USUAL = 0.8  # the share from which something is the norm
_EXAMPLES = 2
_CHUNK = 2**13  # triples


class Reason(NamedTuple):
    supports: bool
    strength: float  # it only orders the reasons; a rule's is from 0 to 1
    text: str
    facts: tuple[Fact, ...] = ()


def _strongest(rows: np.ndarray, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Among the `chosen` places, that of each row's largest value."""
    places = np.flatnonzero(chosen)
    places = places[np.lexsort((-values[places], rows[places]))]
    return places[np.unique(rows[places], return_index=True)[1]]


class _Claims(NamedTuple):
    """Some triples, as seen from one end."""

    end: str
    entities: np.ndarray
    steps: np.ndarray
    targets: np.ndarray
    held: np.ndarray  # 1 if the graph holds the triple, and otherwise 0


@dataclasses.dataclass(frozen=True)
class Reasoner:
    """`shown` has the names to print. Without `cites_holders`, a rule comes with no examples."""

    mined: MinedGraph
    shown: Vocabulary
    cites_holders: bool = True

    def _link(self, source: str, step: int, target: str) -> str:
        relation, backwards = step % len(self.shown.relations), step >= len(self.shown.relations)
        head, tail = (target, source) if backwards else (source, target)
        return f"({head}, {self.shown.relations[relation]}, {tail})"

    def _fact(self, source: int, step: int, target: int) -> Fact:
        count = len(self.shown.relations)
        return (source, step, target) if step < count else (target, step - count, source)

    def _paths(
        self, triples: np.ndarray, held: np.ndarray, matches: Matches
    ) -> Iterator[tuple[int, Reason]]:
        graph, rows = self.mined.graph, matches.rows
        kinds = np.column_stack([rows, graph.steps[matches.edges]])
        _, groups, sizes = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
        own = sizes[groups.ravel()]  # the cases that the triple itself makes
        matches = matches._replace(
            support=matches.support - own * held[rows], total=matches.total - own
        )
        is_loop = triples[rows, 0] == triples[rows, 2]
        is_itself = (kinds.shape[1] == 2) & (
            (kinds[:, 1] == triples[rows, 1])
            | (is_loop & (graph.inverse(kinds[:, 1]) == triples[rows, 1]))
        )
        confidence = matches.confidence
        is_telling = (matches.support >= _LEAST_SUPPORT) & (confidence >= 0.05) & ~is_itself
        for i in _strongest(matches.rows, confidence, is_telling):
            row, edges = matches.rows[i], matches.edges[i]
            steps = graph.steps[edges]
            body = self._link("X", steps[0], "Y")
            if len(edges) == 2:
                body = f"{self._link('X', steps[0], 'Z')} and {self._link('Y', steps[1], 'Z')}"
            text = (
                f"Where the graph has {body}, it has {self._link('X', triples[row, 1], 'Y')} in "
                f"{matches.support[i]:,} of {matches.total[i]:,} other cases."
            )
            yield row, Reason(True, confidence[i], text, tuple(map(graph.fact_of, edges)))

    def _holders_of_both(self, trait: int, entity: int, step: int, target: int) -> Iterator[Fact]:
        traits = self.mined.traits
        claimed = traits.id_of(np.array([step]), np.array([target]))[0]
        both = np.intersect1d(traits.holders_of(claimed), traits.holders_of(trait))
        for other in both[(both != entity) & (both != target)][:1].tolist():
            yield self._fact(other, *traits.meaning(trait))
            yield self._fact(other, step, target)

    def _rules(self, claims: _Claims) -> tuple[Rules, np.ndarray]:
        """The rules, counted over the other entities; and the plain share behind each `base`."""
        graph, traits = self.mined.graph, self.mined.traits
        _, entities, steps, targets, held = claims
        rules, claimed = traits.rules(entities, steps, targets), traits.id_of(steps, targets)
        mirrored = np.where(entities == targets, traits.id_of(graph.inverse(steps), targets), -1)
        is_other = (rules.traits != claimed[rules.rows]) & (rules.traits != mirrored[rules.rows])
        rules = Rules(*(column[is_other] for column in rules))
        holders = (traits.num_holders[claimed] - held)[rules.rows]
        users = (graph.step_users[steps] - (graph.uses.at(entities, steps) > 0))[rules.rows]
        support, base = rules.support - held[rules.rows], (holders + 0.5) / (users + 1)
        return rules._replace(support=support, base=base), holders / np.maximum(users, 1)

    def _traits(self, claims: _Claims) -> Iterator[tuple[int, Reason]]:
        traits, names = self.mined.traits, self.shown.entities
        rules, shares = self._rules(claims)
        confidence, lift = rules.confidence, np.exp(rules.log_lift)
        lost = rules.comparable * rules.base - rules.support
        is_for = (rules.support >= _LEAST_SUPPORT) & (lift >= 1.5) & (confidence >= 0.1)
        is_against = (rules.comparable >= _LEAST_CASES) & (lift <= 0.5) & (lost >= _LEAST_SUPPORT)
        places = [_strongest(rules.rows, *x) for x in ((confidence, is_for), (-lift, is_against))]
        for i in np.concatenate(places):
            entity, step, target = (int(column[rules.rows[i]]) for column in claims[1:4])
            own_step, own_target = traits.meaning(rules.traits[i])
            text = (
                f"Of {rules.comparable[i]:,.0f} others with "
                f"{self._link('X', own_step, names[own_target])} and some "
                f"{self._link('X', step, '...')}, {rules.support[i]:,.0f} "
                f"{'has' if rules.support[i] == 1 else 'have'} "
                f"{self._link('X', step, names[target])}; in general {100 * shares[i]:.3g}% do."
            )
            facts = [self._fact(entity, own_step, own_target)]
            if is_for[i] and self.cites_holders:
                facts += self._holders_of_both(rules.traits[i], entity, step, target)
            strength = confidence[i] if is_for[i] else 0.8 * (1 - lift[i])
            yield rules.rows[i], Reason(bool(is_for[i]), strength, text, tuple(facts))

    def _degrees(self, claims: _Claims) -> np.ndarray:
        """Each entity's edges, less those of the triple itself."""
        own = claims.held * (1 + (claims.entities == claims.targets))
        return self.mined.graph.degrees[claims.entities] - own

    def _uses(self, claims: _Claims) -> Iterator[tuple[int, Reason]]:
        """What the relation's counts say of one end."""
        graph, degrees = self.mined.graph, self._degrees(claims)
        end, entities, steps, targets, held = claims
        uses, edges = graph.uses.at(entities, steps) - held, graph.step_edges[steps] - held
        users = graph.step_users[steps] - held * (uses == 0)
        singles = graph.step_singles[steps] + held * (uses == 1) - held * (uses == 0)
        is_taken = (uses > 0) & (users >= _LEAST_CASES) & (singles >= _USUAL * users)
        is_first = (uses == 0) & (edges >= _LEAST_CASES) & (singles <= (1 - _USUAL) * edges)
        is_common = (uses >= _LEAST_CASES) & (uses >= 0.05 * edges)
        is_telling = is_taken | is_first | is_common | (degrees == 0)
        for row in np.flatnonzero(is_telling).tolist():
            entity, step = int(entities[row]), int(steps[row])
            if not degrees[row]:
                yield row, Reason(False, 0.0, f"The graph has no other fact about the {end}.")
                continue
            name = self.shown.entities[entity]
            relation = self.shown.relations[step % graph.num_relations]
            if is_common[row]:
                text = (
                    f"{name} is the {end} of {uses[row]:,} of the {edges[row]:,} other "
                    f"{relation} facts."
                )
                yield row, Reason(True, uses[row] / edges[row], text)
            elif is_taken[row]:
                text = (
                    f"{name} is already the {end} of {relation}, and {singles[row]:,} of its "
                    f"{users[row]:,} {end}s have just one such fact."
                )
                rivals = self.mined.traits.targets_of(entity, step)
                rivals = rivals[rivals != targets[row]][:_EXAMPLES]
                facts = tuple(self._fact(entity, step, rival) for rival in rivals.tolist())
                yield row, Reason(False, singles[row] / users[row], text, facts)
            else:
                repeated = edges[row] - singles[row]
                text = (
                    f"{name} is the {end} of no other {relation} fact, while {repeated:,} of "
                    f"{edges[row]:,} such facts share their {end} with another."
                )
                yield row, Reason(False, repeated / edges[row], text)

    @functools.cached_property
    def _norms(self) -> tuple[np.ndarray, np.ndarray]:
        """For each relation, the facts that have their reverse, and those that have a path."""
        graph, paths = self.mined.graph, self.mined.paths
        return paths.reversed_facts(np.arange(graph.num_relations)), paths.connected_facts

    def _absences(
        self, forwards: _Claims, backwards: _Claims, two: Matches
    ) -> Iterator[tuple[int, Reason]]:
        graph, (_, heads, relations, tails, held) = self.mined.graph, forwards
        pairs, edges = graph.edges_between(tails, heads, graph.num_steps)
        # Between two hubs only some paths are followed, so none found does not mean none.
        hubs = np.flatnonzero(np.minimum(graph.degrees[heads], graph.degrees[tails]) > MOST_EDGES)
        present = (pairs[graph.steps[edges] == relations[pairs]], np.append(two.rows, hubs))
        texts = ("its reverse is not in the graph", "no entity is a neighbour of both its ends")
        kinds = zip(present, self._norms, texts, strict=True)
        facts = graph.step_edges[relations] - held
        has_facts = (self._degrees(forwards) > 0) & (self._degrees(backwards) > 0)
        can_tell = has_facts & (heads != tails) & (facts >= _LEAST_CASES)
        for rows, norms, text in kinds:
            is_absent = np.bincount(rows, minlength=len(heads)) == 0
            is_telling = is_absent & can_tell & (norms[relations] >= 0.5 * facts)
            for row in np.flatnonzero(is_telling).tolist():
                count, name = norms[relations[row]], self.shown.relations[relations[row]]
                words = f"Unlike {count:,} of the {facts[row]:,} other {name} facts, {text}."
                yield row, Reason(False, count / facts[row], words)

    def _of_chunk(self, triples: np.ndarray, held: np.ndarray) -> list[list[Reason]]:
        heads, relations, tails = triples.T
        inverses, paths = self.mined.graph.inverse(relations), self.mined.paths
        one, two = paths.one_edge(triples), paths.two_edges(triples)
        forwards = _Claims("head", heads, relations, tails, held)
        backwards = _Claims("tail", tails, inverses, heads, held)
        found: list[list[Reason]] = [[] for _ in triples]
        for each in (
            self._paths(triples, held, one),
            self._paths(triples, held, two),
            self._traits(forwards),
            self._traits(backwards),
            self._uses(forwards),
            self._uses(backwards),
            self._absences(forwards, backwards, two),
        ):
            for row, reason in each:
                found[row].append(reason)
        return [sorted(reasons, key=lambda reason: -reason.strength) for reasons in found]

    def reasons(self, triples: np.ndarray) -> Iterator[list[Reason]]:
        """Each triple's reasons, the strongest first."""
        triples = self.mined.graph.ids(triples)
        held = among(triples, self.mined.graph.facts).astype(int)
        for start in range(0, len(triples), _CHUNK):
            rows = slice(start, start + _CHUNK)
            yield from self._of_chunk(triples[rows], held[rows])


def in_words(reason: Reason, shown: Vocabulary) -> str:
    """The reason with its facts."""
    entities, relations = shown
    facts = [f"({entities[h]}, {relations[r]}, {entities[t]})" for h, r, t in reason.facts]
    return f"{reason.text} Facts: {', '.join(facts)}." if facts else reason.text
