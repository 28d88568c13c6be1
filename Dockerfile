FROM python:3.12-slim

# torch's CPU build is a tenth the size of PyPI's, and a layer of its own so that it is fetched once.
RUN pip install --no-cache-dir uv && uv pip install --system --no-cache --torch-backend cpu torch

COPY . /src
RUN uv pip install --system --no-cache --compile-bytecode --torch-backend cpu "/src[all]" \
    && useradd --create-home --uid 10001 boundfor

USER boundfor
WORKDIR /home/boundfor
# Compiles the loops of the memory model, of plans and of --sites now, or each new container would.
RUN python -c "from boundfor.models.memory.predictor import warm_up; warm_up()" \
    && python -c "import numpy; from boundfor.models.destination.geometry import warm_up; warm_up(numpy.float32)" \
    && python -c "from boundfor.models.rounds.timer import RoundTimer; RoundTimer(None, 0).warm_up()" \
    && python -c "from boundfor.models.sites.finder import warm_up; warm_up()"
ENTRYPOINT ["boundfor"]
CMD ["worker"]
