"""A sampler from flags, presets, and a generation_config.json or a request."""

import argparse
import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import PARAMETERS, PRESETS, ArgumentError, Error, Sampler, settings_from_config
from .._binding import lists
from .._config.generation import has_beams
from .._config.precedence import add_settings, ignored_when_greedy, summed, with_presets
from .._config.requests import ENGINES, settings_from_request
from .._sampling.settings import SETTINGS, ListSetting
from .._sampling.utf8 import utf8_fragments
from . import values
from .model import Model

# For each form of list: how a flag's value is written and read, and whether it may be repeated.
_LIST_FLAGS = {
    lists.ids: ("IDS", values.ids, "store"),
    lists.biases: ("ID=NUMBER", values.bias, "append"),
    lists.sequences: ("IDS", values.ids, "append"),
    lists.biased_sequences: ("IDS=NUMBER", values.sequence_bias, "append"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "settings", "Flags override presets, which override a file. IDS is a list: 7,8,9"
    )
    file = group.add_mutually_exclusive_group()
    file.add_argument("--config", type=Path, metavar="FILE", help="a generation_config.json")
    file.add_argument("--request", type=Path, metavar="FILE", help="the JSON of a request")
    group.add_argument("--engine", choices=ENGINES, help="the engine that the request is for")
    about = f"a set of usual settings: {', '.join(PRESETS)}; may be repeated"
    group.add_argument("--preset", action="append", metavar="NAME", help=about)
    group.add_argument("--seed", type=int, metavar="N", help="by default the request's seed, or 0")
    for name, parameter in PARAMETERS.items():
        flag = group.add_argument(
            *dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]),
            type=values.number,
            metavar="N" if parameter.whole else "X",
            help=f"{parameter.meaning} ({parameter.range}; default {parameter.default:g})",
        )
        flag.option_strings = flag.option_strings[:1]  # --top_p works, but is not listed
    group.add_argument(
        "--order", type=values.words, metavar="STAGES", help=SETTINGS["order"].meaning
    )
    for name, setting in SETTINGS.items():
        if isinstance(setting, ListSetting) and setting.parse in _LIST_FLAGS:
            metavar, parse, action = _LIST_FLAGS[setting.parse]
            singular = name.removesuffix("s") if setting.parse is lists.sequences else name
            about = setting.meaning + ("; may be repeated" if action == "append" else "")
            option = f"--{singular.replace('_', '-')}"
            group.add_argument(
                option, dest=name, type=parse, action=action, metavar=metavar, help=about
            )


@contextmanager
def _as_bad_input(origin: object) -> Iterator[None]:
    """What would be a programmer's TypeError is bad input here. `origin` starts the message."""
    try:
        yield
    except (Error, TypeError, ValueError, RecursionError) as error:
        raise ArgumentError(f"{origin}{error}") from error


def make_sampler(
    arguments: argparse.Namespace,
    vocab: int,
    prompt_length: int,
    model: Model | None,
    overrides: Mapping[str, Any] | None = None,
) -> Sampler:
    flags = {key: it for key, it in vars(arguments).items() if key in SETTINGS and it is not None}
    if "bias" in flags:
        flags["bias"] = summed(flags["bias"])
    requested = _requested(arguments, model)
    seed = requested.pop("seed", 0)

    def with_config(config: dict[str, Any] | None) -> Sampler:
        sampler = Sampler(vocab, seed=seed if arguments.seed is None else arguments.seed)
        with _as_bad_input(f"{arguments.request}: "):
            sampler.set(**requested)
        if config is not None:
            with _as_bad_input(f"{arguments.config}: "):
                if has_beams(config):
                    beams = config["num_beams"]
                    raise ArgumentError(f"num_beams={beams}, but this has no beam search")
                sampler.set(**settings_from_config(config, prompt_length, vocab=vocab))
        with _as_bad_input(""):
            add_settings(sampler, with_presets(arguments.preset, flags) | dict(overrides or {}))
            if model and sampler.reasoning_end:
                sampler.utf8_fragments = utf8_fragments(model.tokenizer)
                sampler.stop_tokens = sampler.stop_tokens or model.stop_tokens  # they close it too
        return sampler

    if not arguments.config:
        return with_config(None)
    config = _read_json(arguments.config)
    if flags.get("min_tokens"):
        config["min_tokens"] = flags["min_tokens"]  # so that it holds back the config's stop tokens
    sampler = with_config(config)
    if config.get("do_sample"):
        return sampler
    if sampler.temperature:  # a flag or a preset has turned sampling on
        return with_config(config | {"do_sample": True})
    if "temperature" not in flags and (unused := ignored_when_greedy(config | flags)):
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
    request = _read_json(arguments.request)
    stops = arguments.stop_tokens or (model.stop_tokens if model else None)
    with _as_bad_input(f"{arguments.request}: "):
        tokenizer = model.tokenizer if model else None
        return settings_from_request(request, arguments.engine, tokenizer, stop_tokens=stops)


def _read_json(path: Path) -> dict[str, Any]:
    with _as_bad_input(f"{path}: not valid JSON: "):
        config = json.loads(path.read_bytes())
    if not isinstance(config, dict):
        raise ArgumentError(f"{path}: it must hold a JSON object")
    return config
