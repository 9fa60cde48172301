//! A sandbox's name server. Every name leads to the door, and none is looked up outside.

use std::net::Ipv4Addr;

use doorward_sandbox::DOOR_ADDRESS;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;

const LIFETIME_SECONDS: u32 = 3600;

pub(super) async fn serve(socket: UdpSocket) {
    let mut query = vec![0; 1500];
    loop {
        let Ok((length, client)) = socket.recv_from(&mut query).await else { continue };
        if let Some(answer) = answer(&query[..length]) {
            let _ = socket.send_to(&answer, client).await;
        }
    }
}

fn answer(query: &[u8]) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok().filter(|it| !it.has_flags(PacketFlag::RESPONSE))?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    let question = query.questions.into_iter().next()?;
    if question.qtype == QTYPE::TYPE(TYPE::A) {
        let name = question.qname.to_string().to_ascii_lowercase();
        let is_local = name.rsplit('.').next() == Some("localhost");
        let address = if is_local { Ipv4Addr::LOCALHOST } else { DOOR_ADDRESS };
        let data = RData::A(address.into());
        reply.answers.push(ResourceRecord::new(
            question.qname.clone(),
            CLASS::IN,
            LIFETIME_SECONDS,
            data,
        ));
    }
    reply.questions.push(question);
    reply.build_bytes_vec_compressed().ok()
}
