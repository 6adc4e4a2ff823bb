"""What `--columns` asks for, and how to advise a value for it."""

import shlex
from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.io.headers import WORDS, names_a_triple, roles_in
from reed_jax.io.triple_table import ROLES
from reed_jax.options.declare import suggestion

_EXAMPLE = "such as head,tail,relation,_,label or head=Drug,relation=Effect,tail=3"
Places = dict[str, int | None]  # by role, from 0; None says that there is no such column


class Wanted(NamedTuple):
    places: Places
    names: dict[str, str]
    listed: list[str]  # the words of a list in file order
    text: str | None

    def advice(self, *pairs: str) -> str:
        """The whole option, ready for a shell: what was given, and then `pairs`."""
        return "--columns " + shlex.quote(",".join(filter(None, [self.text, *pairs])))


def parse_columns(text: str | None) -> Wanted:
    """Roles in file order, or header names in triple order; then role=name and role=number."""
    wanted = Wanted({}, {}, [], text)
    parts = [] if text is None else [part.strip() for part in text.split(",")]
    words = [part for part in parts if "=" not in part]
    if names_a_triple(words):
        wanted.places.update(roles_in(words))
        wanted.listed.extend(words)
    elif len(words) in (3, 4):
        wanted.names.update(zip(WORDS, words, strict=False))
    elif words:
        raise InputError(f"--columns {text!r} must name head, relation and tail, {_EXAMPLE}.")
    for pair in (part for part in parts if "=" in part):
        role, _, value = map(str.strip, pair.partition("="))
        if role not in WORDS:
            raise InputError(f"--columns does not know {role!r}. {suggestion(role, WORDS)}")
        wanted.names.pop(role, None)
        if value.isdecimal() and len(value) < 7 and int(value) > 0:
            wanted.places[role] = int(value) - 1
        elif value in ("", "none") and role not in ROLES:
            wanted.places[role] = None
        else:
            wanted.places.pop(role, None)
            wanted.names[role] = value
    return wanted
