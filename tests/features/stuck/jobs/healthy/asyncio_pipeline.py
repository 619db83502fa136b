"""Three asyncio stages are joined by bounded queues, and the rate-limited middle stage sets the pace.
At any moment the first stage waits to put and the last waits to get.
"""

import asyncio


async def read_prompts(prompts):
    for number in range(500):
        await prompts.put(f"prompt {number}")
    await prompts.put(None)


async def embed(prompts, vectors):
    while (prompt := await prompts.get()) is not None:
        await asyncio.sleep(2)  # Stands in for a remote model.
        await vectors.put([ord(letter) for letter in prompt])
    await vectors.put(None)


async def build_index(vectors):
    index = []
    while (vector := await vectors.get()) is not None:
        index.append(vector)
    return index


async def main():
    prompts, vectors = asyncio.Queue(maxsize=2), asyncio.Queue(maxsize=2)
    print("ready", flush=True)
    *_, index = await asyncio.gather(read_prompts(prompts), embed(prompts, vectors), build_index(vectors))
    print(len(index), "vectors")


if __name__ == "__main__":
    asyncio.run(main())
