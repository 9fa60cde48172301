mod agt_answers;
mod support;
