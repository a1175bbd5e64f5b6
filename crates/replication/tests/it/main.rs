mod divergence;
mod isr;
mod rig;
