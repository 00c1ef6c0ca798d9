"""One rank of a PyTorch job. Its arguments are a failure, and the rank on which that is planted.

On a GPU it uses NCCL. Otherwise it uses gloo, and the simulated driver stands in for the device.
"""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
HAS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if HAS_GPU else "cpu")
# About 20 s.
MANY_CYCLES = 35 * 10**9
failure, planted_on = sys.argv[1], int(sys.argv[2])
signal.alarm(120)
# NCCL lets ranks share a GPU only if it takes them for different hosts.
os.environ |= {"NCCL_HOSTID": f"host-{RANK}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
# PyTorch would otherwise end the job once NCCL has lost a connection.
os.environ |= {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0", "GLOO_SOCKET_IFNAME": "lo"}


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        parent = os.getppid()
        while os.getppid() == parent:
            time.sleep(0.1)


def stuck_loader():
    next(iter(torch.utils.data.DataLoader(Batches(), num_workers=1)))  # loader


def stuck_kernel(cycles=MANY_CYCLES):
    torch.cuda._sleep(cycles)  # kernel


def fault(index=10**6):
    places = torch.full([1], index, device=DEVICE)
    return places[places]  # fault


def killed():
    os.kill(os.getpid(), signal.SIGKILL)


def stopped():
    os.kill(os.getpid(), signal.SIGSTOP)


def checkpoint():
    sys.stdin.readline()  # checkpoint


def finish_work():
    if HAS_GPU:
        torch.cuda.synchronize()
    else:
        stream.spin()
        stream.synchronize()


def train(plant):
    # The other ranks then wait for its gradients, in a collective that autograd's thread launches.
    if plant and failure == "stuck_loader":
        plant()
    model(batch).sum().backward()
    finish_work()
    if plant and failure != "skipped_collective":
        plant()
    if not plant or failure != "skipped_collective":
        dist.all_reduce(metrics)
        finish_work()
    dist.barrier()  # ahead


def pipeline(plant):
    """The first stage waits for the last, so all others wait in a chain for whichever stops."""
    if RANK > 0:
        dist.recv(metrics, RANK - 1)
        finish_work()
    if plant:
        plant()
    dist.send(metrics, (RANK + 1) % SIZE)
    if RANK == 0:
        dist.recv(metrics, SIZE - 1)
    finish_work()


def on_the_host(plant):
    """The other ranks each wait in another way."""
    loss = model(batch).sum()
    finish_work()
    if not is_warm:
        return loss.backward()
    if plant:
        plant()
    ways = [
        lambda: dist.monitored_barrier(),
        lambda: dist.all_reduce(metrics, async_op=True).wait(),
        lambda: store.get("never set"),
        lambda: loss.backward(),
    ]
    ways[(RANK - planted_on - 1) % SIZE]()


model = torch.nn.Linear(64, 64).to(DEVICE)
batch, metrics = torch.ones(8, 64, device=DEVICE), torch.zeros(1 << 18, device=DEVICE)
if HAS_GPU:
    # Loading kernels takes a while, and waits for the device.
    stuck_kernel(1), fault(0), model(batch).sum().backward()
else:
    from cuda_calls import Stream

    stream = Stream()
if "MEETING" in os.environ:
    store = dist.FileStore(os.environ["MEETING"] + ".store", SIZE)
else:
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
dist.init_process_group("nccl" if HAS_GPU else "gloo", store=store, rank=RANK, world_size=SIZE)
model = torch.nn.parallel.DistributedDataParallel(model)
step = {"chain": pipeline, "host": on_the_host}.get(failure, train)
is_warm = False
for _ in range(2):
    step(None)
is_warm = True
if "MEETING" in os.environ:
    print("ready", flush=True)
    sys.stdin.readline()
step(globals().get(failure, stuck_loader) if RANK == planted_on else None)
step(None)
dist.destroy_process_group()
