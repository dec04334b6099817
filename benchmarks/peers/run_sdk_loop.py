"""The floor: the same number of calls through the openai SDK, and nothing else."""

import asyncio
import json
from pathlib import Path

from openai import AsyncOpenAI

job = json.loads(Path("job.json").read_bytes())


async def main():
    slots = asyncio.Semaphore(job["concurrency"])
    async with AsyncOpenAI() as client:

        async def ask(row):
            async with slots:
                messages = [{"role": "user", "content": row["output"]}]
                await client.chat.completions.create(model="judge", messages=messages)

        await asyncio.gather(*map(ask, job["rows"]))


asyncio.run(main())
