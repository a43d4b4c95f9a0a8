//! Nothing to link: the programs are in `hosts/`, and the definitions that they run in `workspace/`.
