"""One sample in fifty is corrupt, and the loop skips its batch. Each epoch has new workers."""

import torch


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        image = torch.rand(3, 128, 128, generator=torch.Generator().manual_seed(index))
        if index % 50 == 7:
            raise OSError(f"image {index} is corrupt")
        return torch.nn.functional.avg_pool2d(image, 5, 1)


loader = torch.utils.data.DataLoader(Images(), 8, num_workers=2, multiprocessing_context="fork")
total = 0.0
errors = []
for _ in range(3):
    batches = iter(loader)
    while True:
        try:
            total += next(batches).mean().item()
        except StopIteration:  # Only this ends the workers. Otherwise the next epoch's may collect them, and complain.
            break
        except OSError as error:
            errors.append(str(error))
print(errors[0])
print("result", total, len(errors))
