import torch

from mmab_env.training import Soap


def test_soap_beats_adam_on_an_ill_conditioned_regression():
    def compute_final_loss(optimizer_class):
        torch.manual_seed(0)
        inputs = torch.randn(64, 6) * torch.logspace(0, -2, 6) @ torch.linalg.qr(torch.randn(6, 6))[0]
        targets, layer = inputs @ torch.randn(6, 3), torch.nn.Linear(6, 3, bias=False)
        optimizer = optimizer_class(layer.parameters(), lr=0.05)
        for _ in range(150):
            optimizer.zero_grad()
            loss = (layer(inputs) - targets).square().mean()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert compute_final_loss(Soap) < compute_final_loss(torch.optim.Adam) / 10


def test_step_updates_a_scalar_and_skips_a_parameter_without_gradient():
    used, unused = torch.nn.Parameter(torch.tensor(1.0)), torch.nn.Parameter(torch.ones(2))
    Soap([used, unused], lr=0.1).step(lambda: used.square().backward())
    assert used < 1
    assert unused.tolist() == [1, 1]
