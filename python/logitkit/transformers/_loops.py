"""Our wrappers of transformers' decoding loops.

By the time that a loop starts, transformers has resolved the settings and built its processors.
We replace the last of those by our sampler, and its own loop then runs the model.
"""

import contextlib
import copy
import dataclasses
from typing import Any

import torch
import transformers
from transformers import LogitsProcessorList

from .._config.generation import NEED_SAMPLING, WARPERS, ids_in
from . import _compat
from ._deferred import deferring
from ._drawing import Criteria, Draw, Edit, MakeSamplers, Only, Verify
from ._model_head import NoGainError, Skipper, explain
from ._processors import ZERO_TEMPERATURE, Prompt, is_mask, is_warper, take
from ._request import Handover, Prompts, refuse


def build_processors(build: Any, model: Any, *arguments: Any, **keywords: Any) -> Any:
    processors = build(model, *arguments, **keywords)
    given = dict(zip([*_compat.parameters(build)][1:], arguments, strict=False)) | keywords
    config = given["generation_config"]
    request = getattr(config, _compat.KEYWORD, None)
    if request is None or config.is_assistant:
        return processors
    inputs, callers = given.get("encoder_input_ids"), given.get("logits_processor")
    handover = Handover(request.settings, config, inputs, callers)
    request.has_arrived = True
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
    """One run of one of transformers' loops, and the ways in which we can take part in it."""

    def __init__(
        self,
        run: Any,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        self._run, self._arguments, self.keywords = run, arguments, keywords
        self.model, self.input_ids, self.config = model, input_ids, generation_config
        self.processors, self.criteria = logits_processor, stopping_criteria
        self.handover: Any = next((it for it in logits_processor if type(it) is Handover), None)
        if input_ids.ndim != 2:  # several codebooks to a row
            self.handover = None
        if self.handover:
            self.processors = LogitsProcessorList(
                each for each in logits_processor if each is not self.handover
            )

    def run(
        self, processors: Any, criteria: Any = None, config: Any = None, model: Any = None
    ) -> Any:
        model, config = self.model if model is None else model, config or self.config
        criteria = self.criteria if criteria is None else criteria
        return self._run(
            model, self.input_ids, processors, criteria, config, *self._arguments, **self.keywords
        )

    def take(self, processors: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        prompt = Prompt(self.input_ids.shape[1], ids_in(self.config.eos_token_id))
        return take(processors, self.handover.callers, prompt, self.handover.on)

    def maker(self, taken: dict[str, Any], seed: int = 0) -> MakeSamplers:
        prompts = Prompts(self.model, self.input_ids, self.keywords)
        make: MakeSamplers = self.handover.sampler_maker(taken, self.config, prompts, seed)
        return make

    def split_for_drawing(self) -> tuple[list[Any], MakeSamplers, bool] | None:
        """What runs before our samplers, their maker, and whether scores are to be normalised.

        None if a processor of transformers' follows its cuts, as its watermark does, and none of
        our settings is on: the draw alone would gain little.
        """
        processors = list(self.processors)
        normalize = bool(processors) and type(processors[-1]) is transformers.LogitNormalization
        staying, taken = self.take(processors[:-1] if normalize else processors)
        built = [each for each in staying if not any(each is it for it in self.handover.callers)]
        if not self.handover.on and any(map(is_warper, built)):
            return None
        return staying, self.maker(taken, self.handover.seed(self.model, self.config)), normalize

    def draw(self, draw: Draw, model: Any) -> Any:
        """Runs the loop as a greedy one, in which only the token that we drew can win."""
        config = _greedy(self.config, output_scores=False)
        criteria = Criteria(self.criteria, draw, self.input_ids, self.ends_in_loops())
        output = self.run(Only([draw]), criteria, config, model)
        return output if draw.scores is None else dataclasses.replace(output, scores=draw.scores)

    def edit(self, where: str) -> Any:
        """Lets transformers choose the tokens, with our bans and edits as one of its processors."""
        if self.config.temperature == ZERO_TEMPERATURE:  # it would ruin the beams' scores
            self.config = _greedy(self.config)
            self.processors = [each for each in self.processors if not is_warper(each)]
        on, sampling = self.handover.on, self.config.do_sample
        self.refuse_loops(where)
        refuse(on & {*NEED_SAMPLING, "stages", "diversity", "watermark", "min_keep"}, where)
        if self.handover.settings.get("head"):
            explain(f"whole rows are needed {where}")
        processors = list(self.processors)
        normalizing = transformers.LogitNormalization
        follow = [is_warper(each) or type(each) is normalizing for each in processors]
        end = follow.index(True) if any(follow) else len(processors)
        staying, taken = self.take(processors[:end])
        if taken or on - {"seed"}:
            edit = Edit(self.maker(taken), self.input_ids.shape[1])
            processors = [*staying, edit, *processors[end:]]
        if sampling and "seed" not in on:
            return self.run(LogitsProcessorList(processors))
        seed = self.handover.seed(self.model, self.config)
        devices: Any = [] if self.input_ids.is_cpu else None  # None is all of them
        with torch.random.fork_rng(devices, enabled=bool(sampling)):
            if sampling:
                torch.manual_seed(seed)
            return self.run(LogitsProcessorList(processors))

    def ends_in_loops(self) -> bool:
        return "loop_count" in self.handover.on and "loop_ends_reasoning" not in self.handover.on

    def refuse_loops(self, where: str) -> None:
        refuse(["loop_count"] if self.ends_in_loops() else [], where)

    def skipper(self, staying: list[Any], make_samplers: MakeSamplers) -> Skipper | None:
        """What skips the LM head, if this call can."""
        asked = self.handover.settings.get("head")
        if asked is False:
            return None
        try:
            room = self.config.max_length - self.input_ids.shape[1]
            skipper = Skipper(self.model, self.config, room, insists=bool(asked))
            if not all(map(is_mask, staying)):
                raise NoGainError("logits processors need whole rows")
            skipper.prepare(make_samplers(skipper.vocab), is_masked=bool(staying))
        except NoGainError as reason:
            if asked:
                explain(reason)
            return None
        return skipper


def sample(*arguments: Any, **keywords: Any) -> Any:
    loop = _Loop(*arguments, **keywords)
    if not loop.handover or not (split := loop.split_for_drawing()):
        return loop.run(loop.processors)
    skipper = loop.skipper(*split[:2])
    with deferring(loop.model) if skipper else contextlib.nullcontext(loop.model) as model:
        return loop.draw(Draw(*split, loop.config, skipper), model)


def search_beams(*arguments: Any, **keywords: Any) -> Any:
    loop = _Loop(*arguments, **keywords)
    return loop.edit("in beam search") if loop.handover else loop.run(loop.processors)


def verify_drafts(*arguments: Any, **keywords: Any) -> Any:
    loop = _Loop(*arguments, **keywords)
    if loop.handover and getattr(loop.config, "assistant_ensemble_weight", None) is not None:
        return loop.edit("under assistant_ensemble_weight")
    if not loop.handover or not (split := loop.split_for_drawing()):
        return loop.run(loop.processors)
    loop.refuse_loops("in speculative decoding")
    start = loop.input_ids.shape[1]
    drafting = LogitsProcessorList(each for each in loop.processors if not is_warper(each))
    if loop.handover.on - {"seed"} and "assistant_tokenizer" not in loop.keywords:
        drafting.append(Edit(loop.maker({}), start))  # so that a draft proposes what we favour
    skipper = loop.skipper(*split[:2])
    with deferring(loop.model) if skipper else contextlib.nullcontext(loop.model) as model:
        model = _compat.with_draft_processors(model, loop.model, drafting)
        return loop.draw(Verify(*split, loop.config, skipper, start), model)
