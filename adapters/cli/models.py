"""Turns `--model` into a LangChain chat model."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        help="PROVIDER:NAME, an OpenAI-compatible URL#NAME, or FILE.py:NAME for a LangChain "
        "chat model of your own (default: $KRAAL_MODEL)",
    )
    parser.add_argument("--base-url", metavar="URL", help="where that provider is served")
    parser.add_argument(
        "--extractor", metavar="MODEL", help="another model for `extract`, such as a cheaper one"
    )


def model_name(args: Namespace) -> str:
    args.model = args.model or os.environ.get("KRAAL_MODEL")
    if not args.model:
        raise UsageError("Name a model, such as --model openai:gpt-5, or set KRAAL_MODEL.")
    return str(args.model)


def load_models(args: Namespace) -> tuple[BaseChatModel, BaseChatModel]:
    """The planner and the extractor."""
    planner = load_model(model_name(args), args.base_url)
    return planner, load_extractor(args) if args.extractor else planner


def load_extractor(args: Namespace) -> BaseChatModel:
    """`--base-url` is the address of one provider, and must not get another's key."""
    name = args.extractor or args.model
    same = name.partition(":")[0] == (args.model or name).partition(":")[0]
    return load_model(name, args.base_url if same else None)


def load_model(name: str, base_url: str | None) -> BaseChatModel:
    from langchain.chat_models import BaseChatModel, init_chat_model

    if ".py:" in name:
        from kraal.adapters.cli.toolfiles import load_object

        if isinstance(model := load_object(name), BaseChatModel):
            return model
        raise UsageError(f"{name} is not a LangChain chat model.")
    settings: dict[str, Any] = {}
    if name.startswith(("http://", "https://")):
        base_url, _, name = name.partition("#")
        name = f"openai:{name or 'default'}"  # A server with one model takes any name.
    if base_url:
        settings["base_url"] = base_url
    compatible = name.startswith("openai:") and (base_url or os.environ.get("OPENAI_BASE_URL"))
    if compatible and not os.environ.get("OPENAI_API_KEY"):
        settings["api_key"] = "none"  # The client insists on one, and a local server has none.
    try:
        return init_chat_model(name, **settings)  # type: ignore[no-any-return]
    except Exception as error:
        raise UsageError(f"Cannot use the model {name}: {error}") from error
