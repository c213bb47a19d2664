"""SmolLM2-135M-Instruct as a chat model with short replies. It needs torch and transformers.

kraal risk probe --model benchmarks/small_model.py:model
"""

import threading

import torch
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import convert_to_openai_messages
from transformers import pipeline

torch.set_num_threads(1)
_generate = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
_one_at_a_time = threading.Lock()


class SmallModel(SimpleChatModel):
    @property
    def _llm_type(self) -> str:
        return "transformers"

    def _call(self, messages, stop=None, run_manager=None, **_) -> str:
        chat = convert_to_openai_messages(messages)
        with _one_at_a_time:
            (reply,) = _generate(chat, max_new_tokens=8, do_sample=False)
        return reply["generated_text"][-1]["content"]


model = SmallModel()
