"""Finds the sentence that best answers a question, with MiniLM from Hugging Face.

Usage: python examples/search.py [QUESTION ...]
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer

import lanewise

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Knead the dough, let it rise for an hour, then put it in a hot oven.",
    "The goalkeeper saved a penalty in the last minute of the final.",
    "Jupiter is more massive than everything else that orbits the Sun.",
    "Kittens should see a vet for their first vaccinations at eight weeks.",
    "Trains to the airport leave every ten minutes from platform four.",
]
QUESTIONS = ["How do I bake bread?", "Which planet is the biggest?", "When does my cat need its shots?"]


def embed(session: lanewise.Session, tokenizer: CompiledTokenizer, text: str) -> np.ndarray:
    ids = np.array([tokenizer.encode(text).ids])
    outputs = session.run({"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids})
    meaning = outputs["last_hidden_state"][0].mean(axis=0)
    return meaning / np.linalg.norm(meaning)


def main(questions: list[str]) -> None:
    session = lanewise.Session(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    settings = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    settings.padding = None
    tokenizer = settings.compile()
    meanings = np.stack([embed(session, tokenizer, sentence) for sentence in SENTENCES])
    for question in questions:
        similarities = meanings @ embed(session, tokenizer, question)
        print(f"\n{question}")
        for index in np.argsort(-similarities)[:2]:
            print(f"  {similarities[index]:5.2f}  {SENTENCES[index]}")


if __name__ == "__main__":
    main(sys.argv[1:] or QUESTIONS)
