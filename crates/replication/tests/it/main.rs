mod divergence;
mod horizon;
mod isr;
mod rig;
mod tiering;
