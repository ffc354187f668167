"""A sampler from flags, presets and a generation_config.json."""

import argparse
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import PARAMETERS, PRESETS, ArgumentError, Error, Sampler, settings_from_config
from .._settings import SETTINGS
from . import values

# The flag, how argparse reads it, and whether it may be repeated.
_LISTS = {
    "order": ("--order", "STAGES", values.words, "store"),
    "bias": ("--bias", "ID=NUMBER", values.bias, "append"),
    "allowed_ids": ("--allowed-ids", "IDS", values.ids, "store"),
    "stop_tokens": ("--stop-tokens", "IDS", values.ids, "store"),
    "source": ("--source", "IDS", values.ids, "store"),
    "banned_sequences": ("--banned-sequence", "IDS", values.ids, "append"),
    "dry_breakers": ("--dry-breaker", "IDS", values.ids, "append"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "settings", "Flags override presets, which override --config. IDS is a list: 7,8,9"
    )
    group.add_argument("--config", type=Path, metavar="FILE", help="a generation_config.json")
    group.add_argument(
        "--preset",
        action="append",
        default=[],
        metavar="NAME",
        help=f"{', '.join(PRESETS)}; may be repeated",
    )
    group.add_argument("--seed", type=int, default=0, metavar="N", help="the default is 0")
    for name, parameter in PARAMETERS.items():
        flag = group.add_argument(
            *dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]),
            type=values.number,
            metavar="N" if parameter.whole else "X",
            help=f"{parameter.meaning} ({parameter.range}; default {parameter.default:g})",
        )
        flag.option_strings = flag.option_strings[:1]  # --top_p works, but is not listed
    for name, (option, metavar, parse, action) in _LISTS.items():
        about = SETTINGS[name].meaning + ("; may be repeated" if action == "append" else "")
        group.add_argument(
            option, dest=name, type=parse, action=action, metavar=metavar, help=about
        )


@contextmanager
def _blaming(origin: object) -> Iterator[None]:
    """What would be a programmer's TypeError is bad input here."""
    try:
        yield
    except (Error, TypeError, ValueError, RecursionError) as error:
        raise ArgumentError(f"{origin}{error}") from error


def make_sampler(
    arguments: argparse.Namespace,
    vocab: int,
    prompt_length: int,
    more_presets: Iterable[str] = (),
    more_settings: Mapping[str, Any] | None = None,
) -> Sampler:
    sampler = Sampler(vocab, seed=arguments.seed)
    if arguments.config:
        with _blaming(f"{arguments.config}: not valid JSON: "):
            config = json.loads(arguments.config.read_bytes())
        with _blaming(f"{arguments.config}: "):
            if not isinstance(config, dict):
                raise ArgumentError("it must hold a JSON object")
            sampler.set(**settings_from_config(config, prompt_length))

    given = vars(arguments)
    flags = {name: given[name] for name in (*PARAMETERS, *_LISTS) if given[name] is not None}
    if "bias" in flags:
        flags["bias"] = dict(sampler.bias or {}) | dict(flags["bias"])
    with _blaming(""):
        for presets, settings in (arguments.preset, flags), (more_presets, more_settings or {}):
            for name in presets:
                sampler.preset(name)
            sampler.set(**settings)
    return sampler
