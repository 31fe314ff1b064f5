"""A Lamina layer in a PyTorch model, trained on handwritten digits.

The layer describes an image by the covariance of its features over the pixels. Covariances lie on a
curved surface, which their matrix logarithm flattens for a linear classifier. PyTorch's autograd
calls Lamina's gradient, which is right even where eigenvalues repeat.

Data: Alpaydin and Kaynak (1998), as shipped with scikit-learn.
"""

# mypy: allow-subclassing-any, allow-untyped-calls

from typing import Any

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import lamina as lm

CHANNELS, EPOCHS, BATCH = 16, 8, 64


@lm.compile
def log_covariance(features: Any, log_ridge: Any) -> Any:
    """From (images, channels, pixels) to the packed triangle of each covariance's logarithm."""
    _, channels, pixels = features.shape
    centred = features - features.mean(-1, keepdims=True)
    ridge = lm.exp(log_ridge) * lm.eye(channels, dtype=features.dtype)
    return lm.linalg.extracttrian(lm.linalg.logm(centred @ centred.mT / pixels + ridge))


class CovariancePooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_ridge = nn.Parameter(torch.tensor(-6.0))

    def forward(self, images: Any) -> Any:
        # A parameter is an argument: a program copies what it captures.
        return log_covariance(images.flatten(2), self.log_ridge)


def train(model: nn.Module, images: Any, labels: Any) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(EPOCHS):
        total = 0.0
        for batch in torch.randperm(len(labels)).split(BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(batch)
        print(f"Epoch {epoch + 1}: loss {total / len(labels):.3f}")


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    seen, unseen = train_test_split(range(len(labels)), stratify=digits.target, random_state=0)
    model = nn.Sequential(
        nn.Conv2d(1, CHANNELS, 5, padding=2),
        nn.Tanh(),
        CovariancePooling(),
        nn.Linear(CHANNELS * (CHANNELS + 1) // 2, 10),
    )
    train(model, images[seen], labels[seen])
    with torch.no_grad():
        accuracy = (model(images[unseen]).argmax(1) == labels[unseen]).float().mean()
    print(f"Accuracy {accuracy:.3f} on {len(unseen)} unseen digits")


if __name__ == "__main__":
    main()
