import torch
from torch import nn

from octgraph.models.muon import Muon


def test_a_first_step_agrees_with_torchs_muon_on_the_flattened_kernel():
    chance = torch.manual_seed(0)
    kernel = nn.Parameter(torch.zeros(8, 4, 3, 3))
    matrix = nn.Parameter(torch.zeros(8, 36))
    kernel.grad = torch.randn(kernel.shape, generator=chance)
    matrix.grad = kernel.grad.flatten(1).clone()
    Muon([kernel], lr=0.1).step()
    torch.optim.Muon([matrix], lr=0.1, ns_steps=4, adjust_lr_fn="match_rms_adamw").step()
    assert (kernel.flatten(1) - matrix).norm() < 0.08 * matrix.norm()  # torch's is in bfloat16


def test_it_recovers_a_convolution_and_its_bias():
    torch.manual_seed(0)
    truth, learner = nn.Conv2d(2, 3, 3), nn.Conv2d(2, 3, 3)
    images = torch.randn(4, 2, 12, 12)
    wanted = truth(images).detach()
    optimizer = Muon(learner.parameters(), lr=0.05, weight_decay=0)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)
    for _ in range(200):
        optimizer.zero_grad()
        (learner(images) - wanted).square().mean().backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(learner.state_dict(), truth.state_dict(), atol=0.01, rtol=0)
