"""MiniLM embeds, searches and learns. A tiny SPLADE gives sparse embeddings."""

import torch
from reporting import report
from sentence_transformers import SentenceTransformer, SparseEncoder, util
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from transformers import BertConfig, BertForMaskedLM

QUESTIONS = ["Where does the cat sleep?", "How did shares do?", "What is for dinner?"]
ANSWERS = ["The kitten naps on the sofa.", "Stocks fell today.", "We are having soup."]

torch.manual_seed(0)
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
hits = util.semantic_search(model.encode(QUESTIONS), model.encode(ANSWERS))

ranking = MultipleNegativesRankingLoss(model.train())
loss = ranking([model.preprocess(QUESTIONS), model.preprocess(ANSWERS[::-1])], None)
loss.backward()
torch.optim.SGD(model.parameters(), 1e-3).step()

config = BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
BertForMaskedLM(config).save_pretrained("splade")
model.tokenizer.save_pretrained("splade")
splade = SparseEncoder("splade", device="cpu", max_active_dims=50)
sparse = splade.encode(ANSWERS)
report(
    hits=hits,
    loss=loss,
    trained=model.similarity(model.encode(QUESTIONS), model.encode(ANSWERS)),
    sparse=[(sparse @ sparse.t()).to_dense(), (sparse * sparse).sum(1).to_dense()],
)
