"""A transformers model and its prompt, for the optional extra `model`."""

import importlib
from typing import Any

from .. import ArgumentError, Sampler, UnsupportedError
from .._config.generation import ids_in


def optional(module: str, extra: str) -> Any:
    """Imports what only an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(f"{error}; install the extra: logitkit[{extra}]") from error


class Model:
    """`history` is what a sampler sees first: the `prompt`, unless an encoder reads that."""

    def __init__(self, name: str, prompt: str, chat: bool = False) -> None:
        self._torch = optional("torch", "model")
        transformers = optional("transformers", "model")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()

        def load(kind: str, **more: str) -> Any:
            loader = getattr(transformers, kind)
            return loader.from_pretrained(name, trust_remote_code=False, **more)

        try:
            config = load("AutoConfig")
            self._has_encoder = config.is_encoder_decoder
            kind = "AutoModelForSeq2SeqLM" if self._has_encoder else "AutoModelForCausalLM"
            self._model, self.tokenizer = load(kind, dtype="auto"), load("AutoTokenizer")
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise ArgumentError(f"cannot load the model {name}: {reason}") from error

        # Only the command's own settings count, so all but the special tokens are forgotten.
        special = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")
        ids = {key: getattr(self._model.generation_config, key) for key in special}
        self._model.generation_config = transformers.GenerationConfig(**ids)
        self.stop_tokens = ids_in(ids["eos_token_id"])

        self.vocab: int = config.get_text_config(decoder=True).vocab_size
        self._positions = getattr(config.get_text_config(), "max_position_embeddings", None)
        if chat and not self.tokenizer.chat_template:
            raise ArgumentError(f"the model {name} has no chat template")
        if chat:  # the template writes the special tokens itself
            message = {"role": "user", "content": prompt}
            prompt = self.tokenizer.apply_chat_template(
                [message], add_generation_prompt=True, tokenize=False
            )
        self.prompt = self.encode(prompt, special=not chat)
        if not self.prompt:
            raise ArgumentError("the prompt is empty")
        start = ids["decoder_start_token_id"]
        start = ids["bos_token_id"] if start is None else start
        self.history: list[int] = [start] if self._has_encoder else self.prompt

    def encode(self, text: str, special: bool = False) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ArgumentError("the text is not valid UTF-8") from None
        return list(self.tokenizer.encode(text, add_special_tokens=special))

    def token_of(self, text: str) -> int:
        """The token that has this text, with any leading space, or this name in the vocabulary."""
        tokens = self.encode(text)
        exact = [token for token in tokens if self.decode([token]) == text]
        if exact or text in self.tokenizer.get_vocab():
            return int(exact[0] if exact else self.tokenizer.get_vocab()[text])
        pieces = ", ".join(repr(self.text_of(token)) for token in tokens)
        raise ArgumentError(f"{text!r} is not one token of this model, but {pieces or 'none'}")

    def decode(self, tokens: list[int]) -> str:
        """Some tokenizers drop a text's leading space, so this decodes after another token."""
        anchor = self.encode("a")
        before, after = (
            self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
            for ids in (anchor, anchor + tokens)
        )
        return str(after.removeprefix(before))

    def text_of(self, token: int) -> str | None:
        """None for an id that only pads the LM head. Part of a character shows as its piece."""
        if token >= len(self.tokenizer):
            return None
        text = self.decode([token])
        broken = "\N{REPLACEMENT CHARACTER}" in text
        return str(self.tokenizer.convert_ids_to_tokens(token)) if broken else text

    def check_context(self, output: int) -> None:
        needed = max(len(self.prompt), len(self.history) + output)
        if self._positions and needed > self._positions:
            raise ArgumentError(f"the context holds {self._positions} tokens at most, not {needed}")

    def logits_after(self, output: list[int]) -> Any:
        self.check_context(len(output))
        key = "decoder_input_ids" if self._has_encoder else "input_ids"
        ids = {"input_ids": self.prompt, key: self.history + output}
        inputs = {name: self._torch.tensor([tokens]) for name, tokens in ids.items()}
        with self._torch.inference_mode():
            return self._model(**inputs).logits[0, -1]

    def generate_like(self, sampler: Sampler, max_tokens: int) -> list[int]:
        """The output under a sampler's settings and seed."""
        settings = {"top_k": 0} | sampler.settings
        return self.generate(max_tokens, ours=True, do_sample=True, seed=sampler.seed, **settings)

    def generate(self, max_tokens: int, *, ours: bool, **keywords: Any) -> list[int]:
        """The new tokens, from logitkit's `generate` or from transformers' own."""
        from ..transformers import generate

        self.check_context(max_tokens)
        prompt = self._torch.tensor([self.prompt])
        keywords |= {"attention_mask": self._torch.ones_like(prompt), "max_new_tokens": max_tokens}
        output = (generate if ours else type(self._model).generate)(self._model, prompt, **keywords)
        return list(output[0, len(self.history) :].tolist())
