"""Our wrappers of transformers' decoding loops.

By the time that a loop starts, transformers has resolved the settings and built its processors.
We replace the last of those by our sampler, and its own loop then runs the model.
"""

import contextlib
import copy
import dataclasses
from contextvars import ContextVar
from typing import Any

import torch
from transformers import LogitNormalization, LogitsProcessorList

from .._config.generation import NEED_SAMPLING, WARPERS, ids_in
from . import _compat
from ._deferred import deferring
from ._drawing import Criteria, Draw, Edit, Plan, SingleProcessor, Verify
from ._keywords import refuse
from ._lm_head import CannotSkipError, Skipper, warn_not_skipped
from ._processors import ZERO_TEMPERATURE, Prompt, is_mask, is_warper, split_replaceable
from ._samplers import Handover, Samplers


def build_processors(build: Any, model: Any, *arguments: Any, **keywords: Any) -> Any:
    processors = build(model, *arguments, **keywords)
    given = dict(zip([*_compat.parameters(build)][1:], arguments, strict=False)) | keywords
    config = given["generation_config"]
    request = getattr(config, _compat.KEYWORD, None)
    if request is None or config.is_assistant:
        return processors
    inputs, users = given.get("encoder_input_ids"), given.get("logits_processor")
    handover, request.has_arrived = Handover(request.settings, config, inputs, users), True
    if _compat.has_own_loop(model):
        handover.refuse_other_loop()
    # Only transformers' usual `generate` gives model_kwargs. Others, such as MusicGen's, are left
    # as they are unless one of our settings needs us.
    elif given.get("model_kwargs") is not None or handover.on:
        processors.insert(0, handover)
    return processors


def _greedy(config: Any, **changes: Any) -> Any:
    config = copy.copy(config)
    vars(config).update(dict.fromkeys(WARPERS), do_sample=False, **changes)
    return config


class _Loop:
    """The arguments of one of transformers' loops. `run` starts it, with whatever was changed."""

    def __init__(
        self,
        original: Any,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        self._original, self._arguments, self.keywords = original, arguments, keywords
        self.model, self.input_ids, self.config = model, input_ids, generation_config
        self.processors, self.criteria = logits_processor, stopping_criteria
        found = [each for each in logits_processor if type(each) is Handover]
        self.handover: Any = found[0] if found and input_ids.ndim == 2 else None  # not codebooks
        if self.handover:
            others = (each for each in logits_processor if each is not self.handover)
            self.processors = LogitsProcessorList(others)

    def run(self) -> Any:
        first = self.model, self.input_ids, self.processors, self.criteria, self.config
        return self._original(*first, *self._arguments, **self.keywords)

    def _split(self, processors: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        prompt = Prompt(self.input_ids.shape[1], ids_in(self.config.eos_token_id))
        users, ours = self.handover.users_processors, self.handover.on
        return split_replaceable(processors, users, prompt, ours)

    def plan(self) -> Plan | None:
        """How our samplers would draw the tokens, or None if transformers should.

        That is so if a processor follows its warpers, as its watermark does, and none of our
        settings is on: the draw alone would gain little.
        """
        if not self.handover:
            return None
        normalizes = bool(self.processors) and type(self.processors[-1]) is LogitNormalization
        kept, replaced = self._split(self.processors[:-1] if normalizes else self.processors)
        users = set(map(id, self.handover.users_processors))
        if not self.handover.on and any(is_warper(it) and id(it) not in users for it in kept):
            return None
        samplers = Samplers(self, replaced, self.handover.seed(self.model, self.config))
        return Plan(kept, samplers, normalizes, self._skipper(kept, samplers))

    def _skipper(self, kept: list[Any], samplers: Samplers) -> Skipper | None:
        if (asked := self.handover.settings.get("head")) is False:
            return None
        try:
            new_tokens = self.config.max_length - self.input_ids.shape[1]
            skipper = Skipper(self.model, self.config, new_tokens, was_asked=bool(asked))
            if not all(map(is_mask, kept)):
                raise CannotSkipError("logits processors need all the logits")
            skipper.prepare(samplers.for_vocab(skipper.vocab), is_masked=bool(kept))
        except CannotSkipError as reason:
            if asked:
                warn_not_skipped(reason)
            return None
        return skipper

    def run_drawing(self, draw: Draw, for_drafts: Any = None) -> Any:
        """Runs the loop as a greedy one, in which only the token that we drew can win."""
        self.criteria = Criteria(self.criteria, draw, self.input_ids, self.stops_at_repeats())
        self.processors, model = SingleProcessor([draw]), self.model
        self.config = _greedy(self.config, output_scores=False)
        with deferring(model) if draw.skipper else contextlib.nullcontext(model) as self.model:
            if for_drafts is not None:
                self.model = _compat.with_draft_processors(self.model, model, for_drafts)
            output = self.run()
        return output if draw.scores is None else dataclasses.replace(output, scores=draw.scores)

    def run_editing(self, where: str, also_refused: Any = ()) -> Any:
        """Lets transformers choose the tokens, with our bans and penalties as a processor."""
        processors, on = list(self.processors), self.handover.on
        if self.config.temperature == ZERO_TEMPERATURE:  # it would ruin the beams' scores
            self.config = _greedy(self.config)
            processors = [each for each in processors if not is_warper(each)]
        refuse(["loop_count"] if self.stops_at_repeats() else [], where)
        need_our_draw = {*NEED_SAMPLING, "stages", "diversity", "watermark", "min_keep"}
        refuse(on & {*need_our_draw, *also_refused}, where)
        if self.handover.settings.get("head"):
            warn_not_skipped(f"all the logits are needed {where}")
        follow = [is_warper(each) or type(each) is LogitNormalization for each in processors]
        end = follow.index(True) if any(follow) else len(processors)
        kept, replaced = self._split(processors[:end])
        if replaced or on - {"seed"}:
            edit = Edit(Samplers(self, replaced), self.input_ids.shape[1])
            processors = [*kept, edit, *processors[end:]]
        self.processors = LogitsProcessorList(processors)
        return self.run()

    def stops_at_repeats(self) -> bool:
        return "loop_count" in self.handover.on and "loop_ends_reasoning" not in self.handover.on


def sample(*arguments: Any, **keywords: Any) -> Any:
    loop = _Loop(*arguments, **keywords)
    return loop.run_drawing(Draw(plan, loop.config)) if (plan := loop.plan()) else loop.run()


def verify_drafts(*arguments: Any, **keywords: Any) -> Any:
    loop = _Loop(*arguments, **keywords)
    if loop.handover and getattr(loop.config, "assistant_ensemble_weight", None) is not None:
        return loop.run_editing("under assistant_ensemble_weight", also_refused=["seed"])
    if not (plan := loop.plan()):
        return loop.run()
    refuse(["loop_count"] if loop.stops_at_repeats() else [], "in speculative decoding")
    start = loop.input_ids.shape[1]
    for_drafts = LogitsProcessorList(each for each in loop.processors if not is_warper(each))
    if loop.handover.on - {"seed"} and "assistant_tokenizer" not in loop.keywords:
        for_drafts.append(Edit(Samplers(loop, {}), start))  # so that it proposes what we favour
    return loop.run_drawing(Verify(plan, loop.config, start), for_drafts)


_beams_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


def search_beams(*arguments: Any, **keywords: Any) -> Any:
    loop, generator = _Loop(*arguments, **keywords), None
    if loop.handover and "seed" in loop.handover.on:
        generator = torch.Generator(loop.input_ids.device)
        generator.manual_seed(loop.handover.seed(loop.model, loop.config))
    with _compat.set_to(_beams_generator, generator):
        return loop.run_editing("in beam search") if loop.handover else loop.run()


class _WithOurGenerator(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        extra = {"generator": _beams_generator.get()} if function is torch.multinomial else {}
        return function(*args, **(kwargs or {}) | extra)


def choose_beams(choose: Any, *arguments: Any, **keywords: Any) -> Any:
    """Sampled beams draw from torch's global generator, which a `seed` must leave alone."""
    with _WithOurGenerator() if _beams_generator.get() else contextlib.nullcontext():
        return choose(*arguments, **keywords)
