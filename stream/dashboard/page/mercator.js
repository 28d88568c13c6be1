// Web Mercator, with the world from 0 to 1.

const MAX_SINE = Math.tanh(Math.PI); // of 85.05°, where the square world ends

export function project(lat, lon) {
  const sine = Math.min(MAX_SINE, Math.max(-MAX_SINE, Math.sin((lat * Math.PI) / 180)));
  return [0.5 + lon / 360, 0.5 - Math.atanh(sine) / (2 * Math.PI)];
}
