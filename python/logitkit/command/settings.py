"""A sampler from flags, presets and a generation_config.json."""

import argparse
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import PARAMETERS, PRESETS, ArgumentError, Error, Sampler, settings_from_config
from .._config.generation import has_beams, refuse
from .._config.layers import needing_sampling, over_presets, set_over_config, summed
from .._config.requests import ENGINES, settings_from_request
from .._sampling.settings import SETTINGS
from .._sampling.utf8 import utf8_fragments
from . import values
from .model import Model

# The flag, how argparse reads it, and whether it may be repeated.
_LISTS = {
    "order": ("--order", "STAGES", values.words, "store"),
    "bias": ("--bias", "ID=NUMBER", values.bias, "append"),
    "allowed_ids": ("--allowed-ids", "IDS", values.ids, "store"),
    "stop_tokens": ("--stop-tokens", "IDS", values.ids, "store"),
    "source": ("--source", "IDS", values.ids, "store"),
    "banned_sequences": ("--banned-sequence", "IDS", values.ids, "append"),
    "dry_breakers": ("--dry-breaker", "IDS", values.ids, "append"),
    "sequence_bias": ("--sequence-bias", "IDS=NUMBER", values.sequence_bias, "append"),
    "exempt_tokens": ("--exempt-tokens", "IDS", values.ids, "store"),
    "begin_suppress_tokens": ("--begin-suppress-tokens", "IDS", values.ids, "store"),
    "forced_tokens": ("--forced-tokens", "IDS", values.ids, "store"),
    "last_tokens": ("--last-tokens", "IDS", values.ids, "store"),
    "reasoning_start": ("--reasoning-start", "IDS", values.ids, "store"),
    "reasoning_end": ("--reasoning-end", "IDS", values.ids, "store"),
    "reasoning_other_ends": ("--reasoning-other-end", "IDS", values.ids, "append"),
    "reasoning_message": ("--reasoning-message", "IDS", values.ids, "store"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "settings", "Flags override presets, which override a file. IDS is a list: 7,8,9"
    )
    file = group.add_mutually_exclusive_group()
    file.add_argument("--config", type=Path, metavar="FILE", help="a generation_config.json")
    file.add_argument("--request", type=Path, metavar="FILE", help="the JSON of a request")
    group.add_argument("--engine", choices=ENGINES, help="the engine that the request is for")
    group.add_argument(
        "--preset",
        action="append",
        default=[],
        metavar="NAME",
        help=f"{', '.join(PRESETS)}; may be repeated",
    )
    group.add_argument("--seed", type=int, metavar="N", help="the default is the request's, or 0")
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
    *,
    model: Model | None = None,
) -> Sampler:
    given = vars(arguments)
    flags = {name: given[name] for name in (*PARAMETERS, *_LISTS) if given[name] is not None}
    if "bias" in flags:
        flags["bias"] = summed(flags["bias"])
    layers = [(arguments.preset, flags), (more_presets, more_settings or {})]
    requested = _requested(arguments, model)
    seed = requested.pop("seed", 0)

    def under_flags(config: dict[str, Any] | None) -> Sampler:
        sampler = Sampler(vocab, seed=seed if arguments.seed is None else arguments.seed)
        with _blaming(f"{arguments.request}: "):
            sampler.set(**requested)
        if config is not None:
            with _blaming(f"{arguments.config}: "):
                if has_beams(config):
                    refuse({"num_beams": (config["num_beams"], "the command draws single tokens")})
                sampler.set(**settings_from_config(config, prompt_length, vocab=vocab))
        with _blaming(""):
            for presets, settings in layers:
                set_over_config(sampler, over_presets(presets, settings))
            if model and sampler.reasoning_end:
                sampler.utf8_fragments = utf8_fragments(model.tokenizer)
                sampler.stop_tokens = sampler.stop_tokens or model.stop_tokens  # they end a turn
        return sampler

    if not arguments.config:
        return under_flags(None)
    config = _config(arguments.config)
    if flags.get("min_tokens"):
        config["min_tokens"] = flags["min_tokens"]  # so that it holds back the config's stop tokens
    sampler = under_flags(config)
    if config.get("do_sample"):
        return sampler
    if sampler.temperature:  # a flag or a preset has turned sampling on
        return under_flags(config | {"do_sample": True})
    if "temperature" not in flags and (unused := needing_sampling(config | flags)):
        warnings.warn(
            f'{arguments.config} lacks "do_sample": true, so greedy decoding ignores {unused}; '
            "--temperature turns sampling on",
            stacklevel=1,
        )
    return sampler


def shown(sampler: Sampler) -> dict[str, Any]:
    """Its settings, but for the hundreds of fragments that only describe the tokenizer."""
    return {name: value for name, value in sampler.settings.items() if name != "utf8_fragments"}


def _requested(arguments: argparse.Namespace, model: Model | None) -> dict[str, Any]:
    if (arguments.request is None) != (arguments.engine is None):
        raise ArgumentError("--request and --engine need each other")
    if arguments.request is None:
        return {}
    request = _config(arguments.request)
    stops = arguments.stop_tokens or (model.stop_tokens if model else None)
    with _blaming(f"{arguments.request}: "):
        tokenizer = model.tokenizer if model else None
        return settings_from_request(request, arguments.engine, tokenizer, stop_tokens=stops)


def _config(path: Path) -> dict[str, Any]:
    with _blaming(f"{path}: not valid JSON: "):
        config = json.loads(path.read_bytes())
    if not isinstance(config, dict):
        raise ArgumentError(f"{path}: it must hold a JSON object")
    return config
