"""A small classifier, written as it would have been in 2017."""
import torch
import torch.nn as nn
from torch.autograd import Variable

torch.manual_seed(1)
net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 3))
net[2].bias.data.zero_()
criterion = nn.CrossEntropyLoss(size_average=False)
batches = [(x, x[:, :3].max(1)[1]) for x in torch.randn(12, 32, 8)]

for x, y in batches[:10]:
    x, y = Variable(x), Variable(y)
    net.zero_grad()
    loss = criterion(net(x), y)
    loss.backward()
    for p in net.parameters():
        p.data.add_(-0.02, p.grad.data)
    print('loss %.4f' % loss.data[0])

correct = 0
for x, y in batches[10:]:
    scores = net(Variable(x, volatile=True))
    correct += scores.data.max(1)[1].eq(y).sum()
print('accuracy %.2f' % (correct / 64.0))
