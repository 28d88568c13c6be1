FROM python:3.12-slim

# torch's CPU build is a tenth the size of PyPI's, and a layer of its own so that it is fetched once.
RUN pip install --no-cache-dir uv && uv pip install --system --no-cache --torch-backend cpu torch

COPY . /src
RUN uv pip install --system --no-cache --compile-bytecode --torch-backend cpu /src \
    && useradd --create-home --uid 10001 boundfor

USER boundfor
WORKDIR /home/boundfor
ENTRYPOINT ["boundfor"]
CMD ["worker"]
